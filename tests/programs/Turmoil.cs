// Scenes that make logging hard. The first argument names one.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

public class Turmoil : MarshalByRefObject
{
	class Item { public Item next; public object[] cargo; }
	class OnPool {}
	class InDomain {}
	class Deep {}

	static object sink;

	// Enough survives for the major collections to be concurrent, and they begin and end on any thread.
	static void Crowd()
	{
		var kept = new Item[8][];
		var threads = Enumerable.Range(0, kept.Length).Select(t => new Thread(() => {
			kept[t] = new Item[4000];
			for (int i = 0; i < 20000; i++) {
				kept[t][i % 4000] = new Item { cargo = new object[i % 200] };
				if (i % 5000 == 0)
					lock (kept)
						try { throw new InvalidOperationException(); } catch (InvalidOperationException) { Thread.Sleep(1); }
			}
		})).ToList();
		threads.ForEach(thread => thread.Start());
		threads.ForEach(thread => thread.Join());
	}

	[MethodImpl(MethodImplOptions.NoInlining)] static void MakeOnPool() { sink = new OnPool(); }
	[MethodImpl(MethodImplOptions.NoInlining)] public void MakeInDomain() { for (int i = 0; i < 100; i++) sink = new InDomain(); }
	[MethodImpl(MethodImplOptions.NoInlining)] static int Descend(int depth) { sink = depth == 0 ? new Deep() : sink; return depth == 0 ? 0 : Descend(depth - 1) + 1; }

	// The addresses of each domain's code, classes and vtables are free for the next.
	static void Places()
	{
		Task.WaitAll(Enumerable.Range(0, 4).Select(_ => Task.Run(() => { for (int i = 0; i < 5000; i++) MakeOnPool(); })).ToArray());
		for (int i = 0; i < 5; i++) {
			var domain = AppDomain.CreateDomain("brief");
			((Turmoil)domain.CreateInstanceAndUnwrap(typeof(Turmoil).Assembly.FullName, "Turmoil")).MakeInDomain();
			AppDomain.Unload(domain);
		}
		for (int i = 0; i < 10; i++) {
			Descend(100);
			Thread.Sleep(5);
		}
	}

	public static int Landing(int n) { return n; }

	static void TailCalls()
	{
		var type = AppDomain.CurrentDomain.DefineDynamicAssembly(new AssemblyName("emitted"), AssemblyBuilderAccess.Run)
			.DefineDynamicModule("emitted").DefineType("Emitted", TypeAttributes.Public);
		var code = type.DefineMethod("Jump", MethodAttributes.Public | MethodAttributes.Static, typeof(int), new[] { typeof(int) }).GetILGenerator();
		code.Emit(OpCodes.Ldarg_0);
		code.Emit(OpCodes.Tailcall);
		code.Emit(OpCodes.Call, typeof(Turmoil).GetMethod("Landing"));
		code.Emit(OpCodes.Ret);
		var jump = (Func<int, int>)type.CreateType().GetMethod("Jump").CreateDelegate(typeof(Func<int, int>));
		for (int i = 0; i < 40; i++)
			jump(i);
		// The exception passes through precompiled frames, which were never entered.
		for (int i = 0; i < 7; i++)
			try { new List<string> { "a" }.ForEach(_ => { throw new FormatException(); }); } catch (FormatException) {}
	}

	static void Collections(int count, int pause)
	{
		for (int i = 0; i < count; i++) {
			GC.Collect();
			Thread.Sleep(pause);
		}
		// Skips the collection that Mono runs at shutdown.
		throw new ApplicationException("unhandled");
	}

	static void Serve()
	{
		Console.WriteLine("ready");
		for (string line; (line = Console.ReadLine()) != null;) {
			while (GC.CollectionCount(1) < int.Parse(line))
				Thread.Sleep(1);
			Console.WriteLine("collected");
		}
	}

	static void Main(string[] arguments)
	{
		switch (arguments[0]) {
		case "crowd": Crowd(); break;
		case "places": Places(); break;
		case "tail": TailCalls(); break;
		case "collections": Collections(int.Parse(arguments[1]), int.Parse(arguments[2])); break;
		case "serve": Serve(); break;
		}
	}
}
