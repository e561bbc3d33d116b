// An HTTP server on loopback whose handler mostly waits. It ends at a request for /quit.
using System;
using System.Net;
using System.Runtime.CompilerServices;
using System.Threading;

static class SlowServer
{
	static readonly ManualResetEvent quit = new ManualResetEvent(false);

	[MethodImpl(MethodImplOptions.NoInlining)] static void AskDatabase() { Thread.Sleep(30); }
	[MethodImpl(MethodImplOptions.NoInlining)] static void AskCache() { quit.WaitOne(10); }

	static void Handle(object state)
	{
		var context = (HttpListenerContext)state;
		AskCache();
		AskDatabase();
		bool isLast = context.Request.Url.AbsolutePath == "/quit";
		context.Response.Close(new byte[] { (byte)'o', (byte)'k' }, true);
		if (isLast)
			quit.Set();
	}

	static void Main(string[] arguments)
	{
		var listener = new HttpListener { Prefixes = { $"http://127.0.0.1:{arguments[0]}/" } };
		listener.Start();
		new Thread(() => { for (;;) ThreadPool.QueueUserWorkItem(Handle, listener.GetContext()); }) { IsBackground = true }.Start();
		Console.WriteLine("listening");
		quit.WaitOne();
	}
}
