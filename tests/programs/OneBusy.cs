// One busy thread beside several that wait. Arguments: seconds, how to end, and the number of waiting threads.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class OneBusy
{
	[DllImport("libc")] static extern int clock_gettime(int clock, long[] time);
	[DllImport("libc")] static extern int raise(int signal);

	static double CpuSeconds()
	{
		var time = new long[2];
		clock_gettime(3, time);
		return time[0] + time[1] * 1e-9;
	}

	static long noise;

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void Crunch(double seconds)
	{
		for (double end = CpuSeconds() + seconds; CpuSeconds() < end;)
			for (int i = 0; i < 300000; i++)
				noise = noise * 31 + i;
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void WaitForever(WaitHandle never) { never.WaitOne(); }

	static int Main(string[] arguments)
	{
		var never = new ManualResetEvent(false);
		for (int i = 0; i < (arguments.Length > 2 ? int.Parse(arguments[2]) : 4); i++)
			new Thread(() => WaitForever(never), 256 << 10) { IsBackground = true, Name = "waiter" }.Start();
		var busy = new Thread(() => Crunch(double.Parse(arguments[0]))) { Name = "a busy thread with a long name" };
		busy.Start();
		busy.Join();
		Console.WriteLine("ok");
		switch (arguments.Length > 1 ? arguments[1] : "return") {
		case "exit": Environment.Exit(7); break;
		case "throw": throw new Exception("planned");
		case "kill": raise(9); break;
		case "spawn": Process.Start("true").WaitForExit(); break;
		}
		return 0;
	}
}
