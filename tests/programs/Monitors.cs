// Threads whose waits are known by construction. The argument picks a scenario.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

namespace Bank {
	class Account {}
	class Ledger {}
}

class Monitors {
	const MethodImplOptions Kept = MethodImplOptions.NoInlining;
	const int Rounds = 4;
	static volatile bool isOver;
	static object[] kept;

	static Thread Start(string name, ThreadStart work) {
		var thread = new Thread(work) { Name = name, IsBackground = true };
		thread.Start();
		return thread;
	}

	static void Spin(int milliseconds) {
		for (var watch = Stopwatch.StartNew(); watch.ElapsedMilliseconds < milliseconds;)
			;
	}

	[MethodImpl(Kept)] static void Audit(Barrier begin) { begin.SignalAndWait(); Spin(100); }
	[MethodImpl(Kept)] static void Archive(Barrier begin) { begin.SignalAndWait(); Thread.Sleep(100); }
	[MethodImpl(Kept)] static void Bystander() { while (!isOver) Spin(1); }

	[MethodImpl(Kept)] static int Enter(object monitor, int depth) {
		if (depth > 0)
			return Enter(monitor, depth - 1) + 1;
		lock (monitor)
			return 0;
	}

	// The waiter comes only while the lock is held, and the holder takes it again only after the waiter.
	static Thread Contend(object monitor, string holder, Action<Barrier> hold, int rounds) {
		var barrier = new Barrier(2);
		Start(holder, () => {
			for (int i = 0; i < rounds; i++) {
				lock (monitor)
					hold(barrier);
				barrier.SignalAndWait();
			}
		});
		return Start("waiter", () => {
			for (int i = 0; i < rounds; i++) {
				barrier.SignalAndWait();
				Enter(monitor, 50);
				barrier.SignalAndWait();
			}
		});
	}

	static void Locks() {
		Task.Delay(1).Wait();
		Start("bystander", Bystander);
		Thread[] waiters = {Contend(new Bank.Account(), "auditor", Audit, Rounds),
		                    Contend(new Bank.Account(), "archivist", Archive, Rounds)};
		foreach (var waiter in waiters)
			waiter.Join();
	}

	// A stack would pin the object, so only threads that have ended by the collection touch it.
	static void Moving() {
		Start("maker", () => kept = new object[] {new Bank.Ledger()}).Join();
		for (int i = 0; i < Rounds; i++) {
			Start("round", () => Contend(kept[0], "archivist", Archive, 1).Join()).Join();
			GC.Collect();
		}
	}

	[MethodImpl(Kept)] static void TakeBoth(object first, object second, Barrier barrier) {
		lock (first) {
			barrier.SignalAndWait();
			lock (second)
				Console.WriteLine("no deadlock");
		}
	}

	static void Deadlock() {
		object account = new Bank.Account(), ledger = new Bank.Ledger();
		var barrier = new Barrier(3);
		Start("payer", () => TakeBoth(account, ledger, barrier));
		Start("payee", () => TakeBoth(ledger, account, barrier));
		barrier.SignalAndWait();
		Thread.Sleep(500);
	}

	[MethodImpl(Kept)] static void AwaitPulse(object monitor) {
		lock (monitor)
			Monitor.Wait(monitor, 300);
	}

	static void Kinds() {
		Start("other", () => Thread.Sleep(100000));
		var joined = Start("joined", () => { for (int i = 0; i < 3; i++) Archive(new Barrier(1)); });
		Start("later", () => Thread.Sleep(100000));
		joined.Join();
		AwaitPulse(new object());
	}

	[MethodImpl(Kept)] static void Collect() {
		for (var watch = Stopwatch.StartNew(); watch.ElapsedMilliseconds < 400; Thread.Sleep(10))
			GC.Collect();
	}

	[MethodImpl(Kept)] static void Count() { while (!isOver); }

	static void Pauses() {
		Task.Delay(1).Wait();
		for (int i = 0; i < 300000; i++)
			kept = new object[] {kept};
		Start("counter", Count);
		Start("sleeper", () => Thread.Sleep(100000));
		Start("collector", Collect).Join();
	}

	static void Main(string[] arguments) {
		Profiled.Begin();
		switch (arguments[0]) {
		case "locks": Locks(); break;
		case "moving": Moving(); break;
		case "deadlock": Deadlock(); break;
		case "kinds": Kinds(); break;
		case "pauses": Pauses(); break;
		}
		isOver = true;
		Profiled.Exit();
	}
}
