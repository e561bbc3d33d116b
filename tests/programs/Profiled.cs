// The start and the end of Awaits.cs and Monitors.cs.
using System;
using System.IO;
using System.Runtime.InteropServices;
using System.Threading;

static class Profiled {
	[DllImport("libc")] static extern void exit(int status);

	// A collector in the process may first spend a while on debug information. It writes its log only after that.
	public static void Begin() {
		string log = Environment.GetEnvironmentVariable("OWN_LOG");
		for (int writes = 0; log != null && writes < 2; writes++)
			for (long size = new FileInfo(log).Length; new FileInfo(log).Length == size;)
				Thread.Sleep(5);
	}

	// Mono's own shutdown sometimes waits up to a minute for an idle worker.
	public static void Exit() => exit(0);
}
