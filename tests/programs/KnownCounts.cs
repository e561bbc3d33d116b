// Does known numbers of the things that the log profiler records. The argument is how many threads allocate.
using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using System.Threading;

namespace Known {
	class Small { public long value; }
	class Large { public long a, b, c, d, e, f, g, h; }
	class Link { public Link next; public byte[] cargo = new byte[40]; }
	class Mortal { ~Mortal() {} }
	class Mishap : Exception {}

	static class Cache { public static readonly List<Link> links = new List<Link>(); }

	class Counts {
		static object sink;
		static readonly object gate = new object();

		static void MakeSmall() { sink = new Small(); }
		static void MakeLarge() { sink = new Large(); }
		static int Fibonacci(int n) { return n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2); }
		static void Stumble() { throw new Mishap(); }
		static int Dereference(Small nothing) { return (int)nothing.value; }

		static void Allocate()
		{
			for (int i = 0; i < 30000; i++)
				MakeSmall();
			for (int i = 0; i < 2000; i++)
				MakeLarge();
		}

		static void PassThrough()
		{
			try { Stumble(); } finally { sink = null; }
		}

		static void Throw()
		{
			for (int i = 0; i < 70; i++)
				try { PassThrough(); } catch (Mishap) when (i >= 0) {}
			for (int i = 0; i < 30; i++)
				try { Dereference(null); } catch (NullReferenceException) {}
		}

		static void WaitForGate() { lock (gate) {} }

		static void Contend()
		{
			for (int i = 0; i < 5; i++) {
				var waiter = new Thread(WaitForGate);
				lock (gate) {
					waiter.Start();
					while (waiter.ThreadState != ThreadState.WaitSleepJoin)
						Thread.Sleep(1);
					Thread.Sleep(20);
				}
				waiter.Join();
			}
		}

		static void Leak(int count)
		{
			for (int i = 0; i < count; i++)
				Cache.links.Add(new Link { next = new Link() });
		}

		static void Main(string[] arguments)
		{
			var threads = new Thread[int.Parse(arguments[0])];
			for (int i = 0; i < threads.Length; i++)
				(threads[i] = new Thread(Allocate) { Name = "allocator" }).Start();
			foreach (var thread in threads)
				thread.Join();
			Fibonacci(15);
			Throw();
			Contend();
			for (int i = 0; i < 11; i++)
				GCHandle.Alloc(new Mortal(), GCHandleType.WeakTrackResurrection).Free();
			for (int i = 0; i < 3; i++) {
				Leak(500);
				GC.Collect();
				GC.WaitForPendingFinalizers();
			}
			Console.WriteLine("ok");
		}
	}
}
