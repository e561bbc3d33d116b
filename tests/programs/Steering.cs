// Changes the log profiler's settings as it runs, through all of Mono.Profiler.Log.LogProfiler.
using System;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using Mono.Profiler.Log;

class Steering
{
	class Logged {}
	class Unlogged {}

	static object sink;

	static void Check(bool holds, string what)
	{
		if (!holds)
			throw new Exception(what);
	}

	[DllImport("libc")] static extern int clock_gettime(int clock, long[] time);

	static double ThreadTime()
	{
		var time = new long[2];
		clock_gettime(3, time);
		return time[0] + time[1] / 1e9;
	}

	static void Spin()
	{
		for (double end = ThreadTime() + 0.4; ThreadTime() < end;)
			Thread.SpinWait(30000);
	}

	[MethodImpl(MethodImplOptions.NoInlining)] static void Sampled() { Spin(); }
	[MethodImpl(MethodImplOptions.NoInlining)] static void NotSampled() { Spin(); }
	[MethodImpl(MethodImplOptions.NoInlining)] static void Asleep() { Thread.Sleep(400); }

	static void RoundTrips()
	{
		foreach (var property in typeof(LogProfiler).GetProperties().Where(each => each.CanWrite)) {
			object before = property.GetValue(null);
			object other = before is bool ? true : before is int ? (object)7 : LogHeapshotMode.Collections;
			Check(!before.Equals(other), property.Name + " at first");
			property.SetValue(null, other);
			Check(property.GetValue(null).Equals(other), property.Name);
			property.SetValue(null, before);
			Check(property.GetValue(null).Equals(before), property.Name + " again");
			Console.WriteLine($"{property.Name} {Convert.ToInt32(before)}");
		}
	}

	static void Main()
	{
		Check(LogProfiler.IsAttached && LogProfiler.MaxStackTraceFrames > 32, "attached");
		Check(LogProfiler.SampleMode == LogSampleMode.None && LogProfiler.SampleFrequency == 100, "sampling at first");
		RoundTrips();

		sink = new Unlogged();
		LogProfiler.StackTraceFrames = 1;
		LogProfiler.GCAllocationEventsEnabled = true;
		for (int i = 0; i < 12; i++)
			sink = new Logged();
		LogProfiler.GCAllocationEventsEnabled = false;
		sink = new Unlogged();

		LogProfiler.TriggerHeapshot();
		LogProfiler.HeapshotCollectionsFrequency = 2;
		LogProfiler.HeapshotMode = LogHeapshotMode.Collections;
		for (int i = 0; i < 4; i++)
			GC.Collect();
		LogProfiler.HeapshotMode = LogHeapshotMode.None;

		Check(LogProfiler.SetSampleParameters(LogSampleMode.Process, 1000), "by CPU time");
		Check(LogProfiler.SampleMode == LogSampleMode.Process && LogProfiler.SampleFrequency == 1000, "sampling");
		Sampled();
		Check(LogProfiler.SetSampleParameters(LogSampleMode.Real, 1000), "by wall-clock time");
		Asleep();
		Check(LogProfiler.SetSampleParameters(LogSampleMode.None, 1000), "off");
		Check(!LogProfiler.SetSampleParameters(LogSampleMode.Process, 1000000), "too fast");
		NotSampled();
	}
}
