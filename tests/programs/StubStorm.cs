// Threads make the runtime generate stubs for interface calls, while another collects garbage without pause.
using System;
using System.Diagnostics;
using System.Reflection;
using System.Reflection.Emit;
using System.Threading;

public class StubStorm {
	const int Methods = 20;
	const MethodAttributes Virtual = MethodAttributes.Public | MethodAttributes.Virtual;
	static volatile bool isOver;
	static AssemblyBuilderAccess access;

	static object Implement(ModuleBuilder module, Type contract, string name) {
		var type = module.DefineType(name, TypeAttributes.Public, typeof(object), new[] { contract });
		for (int i = 0; i < Methods; i++)
			type.DefineMethod("M" + i, Virtual, typeof(void), Type.EmptyTypes).GetILGenerator().Emit(OpCodes.Ret);
		return Activator.CreateInstance(type.CreateType());
	}

	static Action<object> CallAll(ModuleBuilder module, Type contract) {
		var type = module.DefineType("Caller", TypeAttributes.Public);
		var code = type.DefineMethod("Run", MethodAttributes.Public | MethodAttributes.Static, typeof(void), new[] { typeof(object) }).GetILGenerator();
		foreach (var method in contract.GetMethods()) {
			code.Emit(OpCodes.Ldarg_0);
			code.Emit(OpCodes.Callvirt, method);
		}
		code.Emit(OpCodes.Ret);
		return (Action<object>)Delegate.CreateDelegate(typeof(Action<object>), type.CreateType().GetMethod("Run"));
	}

	static void MakeStubs() {
		while (!isOver) {
			var module = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Made"), access).DefineDynamicModule("Made");
			var builder = module.DefineType("Contract", TypeAttributes.Public | TypeAttributes.Interface | TypeAttributes.Abstract);
			for (int i = 0; i < Methods; i++)
				builder.DefineMethod("M" + i, Virtual | MethodAttributes.Abstract, typeof(void), Type.EmptyTypes);
			Type contract = builder.CreateType();
			object[] targets = { Implement(module, contract, "One"), Implement(module, contract, "Other") };
			var call = CallAll(module, contract);
			for (int i = 0; i < 300; i++)
				call(targets[i % 2]);
		}
	}

	static void Main(string[] arguments) {
		access = arguments[0] == "kept" ? AssemblyBuilderAccess.Run : AssemblyBuilderAccess.RunAndCollect;
		for (int i = 0; i < 8; i++)
			new Thread(MakeStubs).Start();
		for (var watch = Stopwatch.StartNew(); watch.ElapsedMilliseconds < 6000; Thread.Sleep(0))
			GC.Collect(0);
		isOver = true;
		Console.WriteLine("ok");
	}
}
