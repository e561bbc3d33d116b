// Has methods that run wholly, in part and never. The argument says how it ends, and may ask for the other branch.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;

namespace App.Net
{
	class Socket { public static int Open() { return 1; } }
}

namespace App.Net.Http
{
	class HttpClient { public static int Get() { return 2; } }
}

namespace App
{
	interface IShape { int Area(); }
	struct Point { public int x; }

	class Box<T>
	{
		public T Keep(T value)
		{
			return value; // runs 4 times
		}

		public class Lid { public class Hinge { public static U Turn<U>(U value) { return value; } } }
	}

	public class Covered : MarshalByRefObject
	{
		[DllImport("libc")] static extern void exit(int status);

		static object kept;

		static int Pick(int n, ref string note)
		{
			if (n >= 0)
				return n; // runs 7 times
			note = "negative"; // runs on request
			return -n;
		}

		static void Never()
		{
			Console.WriteLine("never"); // runs 0 times
		}

		static IEnumerable<int> Count()
		{
			for (int i = 0; i < 3; i++)
				yield return i; // runs 3 times
		}

		public void InDomain()
		{
			Net.Socket.Open();
		}

		public static void Midway() {}
		public static void Late() { Net.Http.HttpClient.Get(); }

		~Covered()
		{
			Late(); // runs at shutdown
		}

		public static void Receive(ref byte data, int length, string argument)
		{
			var bytes = new byte[length];
			unsafe { fixed (byte *start = &data) Marshal.Copy((IntPtr)start, bytes, 0, length); }
			System.IO.File.WriteAllBytes(argument, bytes);
		}

		static int Main(string[] arguments)
		{
			string note = "", how = arguments.Length > 0 ? arguments[0] : "";
			for (int i = 0; i < 7; i++)
				Pick(i, ref note);
			if (how == "other")
				Pick(-1, ref note);
			new Box<int>().Keep(Net.Socket.Open() + Net.Http.HttpClient.Get());
			new Box<Point>().Keep(new Point());
			new Box<string>().Keep(note);
			new Box<KeyValuePair<Point, int[]>>().Keep(default(KeyValuePair<Point, int[]>));
			Box<Point>.Lid.Hinge.Turn(new Point());
			Count().Select(n => new { n, twice = 2 * n }).ToList();
			kept = new Covered();
			Midway();
			for (int i = 0; how == "domains" && i < 3; i++) {
				var domain = AppDomain.CreateDomain("brief");
				((Covered)domain.CreateInstanceAndUnwrap(typeof(Covered).Assembly.FullName, "App.Covered")).InDomain();
				AppDomain.Unload(domain);
			}
			Console.WriteLine("ok");
			if (how == "wait")
				Console.ReadLine();
			Late();
			if (how == "throw")
				throw new ApplicationException("unhandled");
			if (how == "exit")
				Environment.Exit(7);
			if (how == "native")
				exit(8);
			return 3;
		}
	}
}
