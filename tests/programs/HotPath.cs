// Spends its time in Outer > Middle > Leaf, which the class library calls back. For Mono and .NET.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.Runtime.CompilerServices;
using System.Threading;

static class HotPath
{
	static long sink;

	[MethodImpl(MethodImplOptions.NoInlining)]
	static long Leaf(long seed)
	{
		for (int i = 0; i < 200000; i++) seed = seed * 6364136223846793005L + (seed >> 7); // the hot line
		return seed;
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void Middle(object unused) { sink = Leaf(sink) + 1; }

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void WaitAWhile()
	{
		Thread.Sleep(300);
		sink++;
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void Outer(double seconds)
	{
		var list = new List<object> { null };
		for (var watch = Stopwatch.StartNew(); watch.Elapsed.TotalSeconds < seconds;)
			list.ForEach(Middle);
		WaitAWhile();
		sink++;
	}

	static void Main(string[] arguments)
	{
		Outer(double.Parse(arguments[0], CultureInfo.InvariantCulture));
		string nothing = null;
		for (int i = arguments.Length > 1 ? int.Parse(arguments[1]) : 0; i > 0; i--)
			try { sink += nothing.Length; } catch (NullReferenceException) { }
		Console.WriteLine("done");
	}
}
