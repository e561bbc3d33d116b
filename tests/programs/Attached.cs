// One thread runs in Outer > Leaf, and another sleeps in WaitHere, until it is killed. For Mono and .NET.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Threading;

static class Attached
{
	class Waiter<T>
	{
		[MethodImpl(MethodImplOptions.NoInlining)]
		public static void WaitHere(List<T> unused)
		{
			Console.WriteLine("ready");
			for (;;) Thread.Sleep(100000);
		}
	}

	static long sink;

	[MethodImpl(MethodImplOptions.NoInlining)]
	static long Leaf(ref long seed, int[] unused)
	{
		for (int i = 0; i < 200000; i++) seed = seed * 6364136223846793005L + (seed >> 7);
		return seed;
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void Outer() { sink = Leaf(ref sink, null) + 1; }

	static void Main()
	{
		new Thread(() => Waiter<long>.WaitHere(null)).Start();
		for (;;) Outer();
	}
}
