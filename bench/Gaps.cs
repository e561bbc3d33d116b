// gaps.c for managed code: the median gap that a loop sees under 64 frames.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;

static class Gaps
{
	static readonly long[] gaps = new long[100000];

	[MethodImpl(MethodImplOptions.NoInlining)]
	static int Descend(int depth)
	{
		if (depth > 0)
			return Descend(depth - 1) + depth / 1000;
		long second = Stopwatch.Frequency, start = Stopwatch.GetTimestamp() + second / 20;
		int count = 0;
		for (long last = 0, now; last < start + second / 5 && count < gaps.Length; last = now) {
			now = Stopwatch.GetTimestamp();
			if (now - last > second / 1000000 && last > start)
				gaps[count++] = (now - last) * 1000000000 / second;
		}
		return count;
	}

	static void Main()
	{
		int count = Descend(52);
		Array.Sort(gaps, 0, count);
		Console.WriteLine($"gap {gaps[count / 2]}\ncount {count}");
	}
}
