// The loop of never_retries.c through P/Invoke, then waits made directly from managed code.
using System;
using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using System.Runtime.InteropServices;

static class NeverRetries
{
	[DllImport("./never_retries.so")] static extern int never_retry(double seconds);
	[DllImport("libc")] static extern int usleep(int microseconds);
	[DllImport("libc")] static extern int poll(IntPtr set, long count, int milliseconds);

	static bool ReceiveTimesOut()
	{
		var socket = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp) { ReceiveTimeout = 100 };
		socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
		try { socket.Receive(new byte[1]); } catch (SocketException) { return true; }
		return false;
	}

	static void Main()
	{
		bool good = never_retry(1) > 0;
		foreach (var wait in new Func<bool>[] { () => usleep(100000) == 0, () => poll(IntPtr.Zero, 0, 100) == 0, ReceiveTimesOut }) {
			var watch = Stopwatch.StartNew();
			good &= wait() && watch.ElapsedMilliseconds >= 90;
		}
		Console.WriteLine(good ? "ok" : "FAIL");
	}
}
