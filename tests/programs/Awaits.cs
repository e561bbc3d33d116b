// Async code whose waits are known by construction. The argument picks a scenario. Each prints how long its slow
// and its fast part really took.
using System;
using System.Collections.Concurrent;
using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;

class Awaits {
	const int Rounds = 6;
	static long slowTicks, fastTicks;

	static void Count(ref long sum, long start) => Interlocked.Add(ref sum, Stopwatch.GetTimestamp() - start);

	static async Task Fast() {
		long start = Stopwatch.GetTimestamp();
		await Task.Delay(5);
		Count(ref fastTicks, start);
	}

	static async Task<T> Slow<T>(T result) {
		long start = Stopwatch.GetTimestamp();
		await Task.Delay(80).ConfigureAwait(false); // the slow await
		Count(ref slowTicks, start);
		return result;
	}

	static async Task Handle() {
		await Fast();
		await Slow("text");
	}

	static async Task Serve() {
		for (int i = 0; i < Rounds; i++)
			await Handle();
	}

	static async Task ServeMany() => await Task.WhenAll(Serve(), Serve(), Serve());

	// What follows the fast await runs on top of Fast's frames.
	static async Task BlockAfterFast() {
		for (int i = 0; i < Rounds; i++) {
			await Fast();
			Slow(i).Wait();
		}
	}

	static async Task Echo(NetworkStream stream) {
		var delay = new byte[1];
		while (await stream.ReadAsync(delay, 0, 1) == 1) {
			await Task.Delay(delay[0]);
			stream.Write(delay, 0, 1);
		}
	}

	static async Task Ask(NetworkStream stream, byte delay) {
		long start = Stopwatch.GetTimestamp();
		stream.WriteByte(delay);
		await stream.ReadAsync(new byte[1], 0, 1);
		if (delay > 5)
			Count(ref slowTicks, start);
		else
			Count(ref fastTicks, start);
	}

	static async Task AskFast(NetworkStream stream) => await Ask(stream, 5);
	static async Task AskSlow(NetworkStream stream) => await Ask(stream, 80);

	static async Task Talk() {
		var listener = new TcpListener(IPAddress.Loopback, 0);
		listener.Start();
		var client = new TcpClient();
		client.Connect((IPEndPoint)listener.LocalEndpoint);
		Echo(listener.AcceptTcpClient().GetStream());
		for (int i = 0; i < Rounds; i++) {
			await AskSlow(client.GetStream());
			await AskFast(client.GetStream());
		}
	}

	class OneThread : SynchronizationContext {
		readonly BlockingCollection<Action> work = new BlockingCollection<Action>();

		public override void Post(SendOrPostCallback callback, object state) => work.Add(() => callback(state));

		public void Run(Task task) {
			task.ContinueWith(_ => work.CompleteAdding(), TaskScheduler.Default);
			foreach (var action in work.GetConsumingEnumerable())
				action();
		}
	}

	static async Task Bystander() => await Task.Delay(100000);

	static async Task Crunch() {
		await Task.Delay(20);
		for (var watch = Stopwatch.StartNew(); watch.ElapsedMilliseconds < 400;)
			;
	}

	static async Task<int> Hop(int value) {
		await Task.Yield();
		if (value % 1000 == 0)
			throw new InvalidOperationException();
		return value;
	}

	static async void HopUnawaited(CountdownEvent done) {
		await Task.Yield();
		await Task.Yield();
		done.Signal();
	}

	// More calls than the profiler has room for, which resume on other threads while collections move them.
	static async Task<long> Churn(int count) {
		long sum = 0;
		var done = new CountdownEvent(count);
		for (int i = 1; i <= count; i++) {
			HopUnawaited(done);
			var task = Hop(i);
			int hash = task.GetHashCode();
			if (i % 100 == 0)
				lock (task)
					Monitor.Pulse(task);
			try {
				sum += await task;
			} catch (InvalidOperationException) {
			}
			if (task.GetHashCode() != hash)
				return -1;
		}
		done.Wait();
		return sum;
	}

	static async Task Crowd() {
		var tasks = new Task[100];
		for (int i = 0; i < tasks.Length; i++)
			tasks[i] = Slow(i);
		GC.Collect();
		await Task.WhenAll(tasks);
	}

	static void Main(string[] arguments) {
		// The first timer and the first worker are slow to start.
		Task.Delay(1).Wait();
		Profiled.Begin();
		switch (arguments[0]) {
		case "serve":
			var task = Serve();
			Bystander();
			task.GetAwaiter().GetResult();
			break;
		case "long": Bystander().Wait(1300); break;
		case "many": ServeMany().Wait(); break;
		case "block": BlockAfterFast().Wait(); break;
		case "sockets": Talk().Wait(); break;
		case "crunch": Crunch().Wait(); break;
		case "crowd":
			for (int i = 0; i < 2; i++)
				Crowd().Wait();
			break;
		case "one-thread":
			var context = new OneThread();
			SynchronizationContext.SetSynchronizationContext(context);
			context.Run(Serve());
			break;
		case "churn":
			Console.WriteLine("sum {0}", Churn(int.Parse(arguments[1])).Result);
			Serve().Wait();
			break;
		}
		Console.WriteLine("slow {0} fast {1}", slowTicks * 1000 / Stopwatch.Frequency, fastTicks * 1000 / Stopwatch.Frequency);
		Profiled.Exit();
	}
}
