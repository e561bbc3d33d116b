// Runs each kind of code that .NET generates in turn, for the given number of seconds. With a second argument,
// that is code which is freed again.
using System;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Text;

public static class ManyKinds
{
	interface IShape { int Sides(); }
	class Square : IShape { public int Sides() { return 4; } }
	class Triangle : IShape { public int Sides() { return 3; } }
	class Line : IShape { public int Sides() { return 1; } }

	static long sink, calls;
	public static volatile object Stored;
	static Func<int> kept;

	[MethodImpl(MethodImplOptions.NoInlining)]
	public static void Spin()
	{
		for (int i = 0; i < 300000; i++) sink = sink * 6364136223846793005L + (sink >> 7);
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void ThroughStubs(IShape[] shapes)
	{
		for (int i = 0; i < 100000; i++) sink += shapes[i % 3].Sides();
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void ThroughBarrier(object value)
	{
		for (int i = 0; i < 100000; i++) Stored = value;
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void InHandler()
	{
		try { throw new FormatException(); } catch (FormatException) { Spin(); }
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void Generic<T>() { Spin(); sink++; }

	static void CallSpinTwice(ILGenerator code)
	{
		code.Emit(OpCodes.Call, typeof(ManyKinds).GetMethod("Spin"));
		code.Emit(OpCodes.Call, typeof(ManyKinds).GetMethod("Spin"));
		code.Emit(OpCodes.Ldc_I4_0);
		code.Emit(OpCodes.Ret);
	}

	static Func<int> Dynamic(string name)
	{
		var method = new DynamicMethod(name, typeof(int), Type.EmptyTypes, typeof(ManyKinds).Module);
		CallSpinTwice(method.GetILGenerator());
		return (Func<int>)method.CreateDelegate(typeof(Func<int>));
	}

	static Func<int> Emitted(string assembly)
	{
		var type = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName(assembly), AssemblyBuilderAccess.RunAndCollect)
			.DefineDynamicModule(assembly).DefineType("Made", TypeAttributes.Public);
		CallSpinTwice(type.DefineMethod("Run", MethodAttributes.Public | MethodAttributes.Static, typeof(int), Type.EmptyTypes).GetILGenerator());
		return (Func<int>)Delegate.CreateDelegate(typeof(Func<int>), type.CreateType().GetMethod("Run"));
	}

	public static int Plugin_() { Spin(); return 0; }

	// From a copy of this assembly in which Plugin_ ends in the letter. As any other build, it has another GUID.
	static Func<int> Loaded(string letter)
	{
		Module own = typeof(ManyKinds).Module;
		byte[] image = File.ReadAllBytes(own.FullyQualifiedName);
		Encoding bytes = Encoding.GetEncoding("iso-8859-1");
		string text = bytes.GetString(image);
		image[text.IndexOf("Plugin_", StringComparison.Ordinal) + "Plugin".Length] = (byte)letter[0];
		image[text.IndexOf(bytes.GetString(own.ModuleVersionId.ToByteArray()), StringComparison.Ordinal)] = (byte)letter[0];
		// Mono's compiler does not know this class.
		Type loader = Type.GetType("System.Runtime.Loader.AssemblyLoadContext");
		object context = Activator.CreateInstance(loader, letter, true);
		var copy = (Assembly)loader.GetMethod("LoadFromStream", new[] { typeof(Stream) }).Invoke(context, new[] { new MemoryStream(image) });
		var plugin = (Func<int>)Delegate.CreateDelegate(typeof(Func<int>), copy.GetType("ManyKinds").GetMethod("Plugin" + letter));
		loader.GetMethod("Unload").Invoke(context, null);
		return plugin;
	}

	static void Call(string letter, int times)
	{
		Func<int> dynamic = Dynamic(letter + " " + ++calls), emitted = Emitted(letter), loaded = Loaded(letter);
		while (times-- > 0) sink += dynamic() + emitted() + loaded();
	}

	// Each runs only the code that has its own letter, and a dynamic method at the address that the other's has had.
	[MethodImpl(MethodImplOptions.NoInlining)]
	static void CallsA(int times) { Call("A", times); sink++; }

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void CallsB(int times) { Call("B", times); sink++; }

	static void Collect()
	{
		for (int i = 0; i < 4; i++) {
			GC.Collect();
			GC.WaitForPendingFinalizers();
		}
	}

	static void Main(string[] arguments)
	{
		double seconds = double.Parse(arguments[0], CultureInfo.InvariantCulture);
		IShape[] shapes = { new Square(), new Triangle(), new Line() };
		var random = new Random(1);
		// It keeps the heap of dynamic methods alive, whose free blocks are then used again.
		kept = Dynamic("Kept");
		sink += kept();
		Console.WriteLine("ready");
		for (var watch = Stopwatch.StartNew(); watch.Elapsed.TotalSeconds < seconds;) {
			if (arguments.Length > 1) {
				CallsA(1 << random.Next(6));
				Collect();
				CallsB(1 << random.Next(6));
				Collect();
			} else {
				ThroughStubs(shapes);
				ThroughBarrier(new object());
				InHandler();
				Generic<int>();
			}
		}
	}
}
