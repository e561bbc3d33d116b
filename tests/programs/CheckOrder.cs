// Reads a log in file order with Mono's own library. Prints how many events of each type it has, and how often
// it breaks each rule of order that Mono's readers rely on.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using Mono.Profiler.Log;

class CheckOrder : LogEventVisitor
{
	readonly SortedDictionary<string, long> counts = new SortedDictionary<string, long>();
	readonly Dictionary<long, ulong> methods = new Dictionary<long, ulong>(), lastTimes = new Dictionary<long, ulong>();
	readonly HashSet<long> classes = new HashSet<long>(), vtables = new HashSet<long>(), counters = new HashSet<long>();
	readonly HashSet<long> objects = new HashSet<long>(), allocated = new HashSet<long>();
	readonly HashSet<long> threads = new HashSet<long>(), heap = new HashSet<long>();
	readonly List<long> references = new List<long>(), moved = new List<long>();
	readonly Dictionary<long, Stack<long>> calls = new Dictionary<long, Stack<long>>();
	ulong syncTime;
	long heapshotThread;
	bool isWorldStopped;

	void Count(string name, long more = 1) { counts[name] = counts.TryGetValue(name, out long count) ? count + more : more; }
	void Expect(bool holds, string rule) { if (!holds) Count("broken:" + rule); }

	void Use(LogEvent e, IEnumerable<long> used)
	{
		foreach (long method in used)
			Expect(methods.TryGetValue(method, out ulong time) && time <= e.Timestamp, "method-defined");
	}

	Stack<long> CallsOf(LogEvent e)
	{
		return calls.TryGetValue(e.Buffer.ThreadId, out var stack) ? stack : calls[e.Buffer.ThreadId] = new Stack<long>();
	}

	void Leave(LogEvent e, long method) { Expect(CallsOf(e).Count > 0 && CallsOf(e).Pop() == method, "calls-nest"); }

	public override void VisitBefore(LogEvent e)
	{
		Count(e.GetType().Name);
		Expect(e.Timestamp >= syncTime, "after-sync");
		Expect(!lastTimes.TryGetValue(e.Buffer.ThreadId, out ulong last) || last <= e.Timestamp, "thread-in-time-order");
		Expect(lastTimes.Count > 0 || e.Buffer.TimeBase == e.Buffer.StreamHeader.TimestampStartupTime, "first-buffer-at-start");
		lastTimes[e.Buffer.ThreadId] = e.Timestamp;
	}

	public override void Visit(SynchronizationPointEvent e)
	{
		Expect(e.Type != LogSynchronizationPoint.Periodic || e.Timestamp - syncTime < 3e9 || syncTime == 0, "regular-sync");
		syncTime = e.Timestamp;
		if (e.Type == LogSynchronizationPoint.Periodic)
			return;
		isWorldStopped = e.Type == LogSynchronizationPoint.WorldStop;
		Expect(moved.All(objects.Contains) || !counts.ContainsKey("AllocationEvent"), "allocated-before-moved");
		// An address in the nursery is not used again within one pause, but one in the old generation may be.
		objects.ExceptWith(moved.Where(allocated.Remove));
		moved.Clear();
	}

	public override void Visit(JitEvent e) { if (!methods.ContainsKey(e.MethodPointer)) methods[e.MethodPointer] = e.Timestamp; }
	public override void Visit(ClassLoadEvent e) { classes.Add(e.ClassPointer); Expect(e.Name != "[unknown]", "class-named"); }
	public override void Visit(VTableLoadEvent e) { Expect(classes.Contains(e.ClassPointer) && vtables.Add(e.VTablePointer), "class-defined"); }
	public override void Visit(ThreadStartEvent e) { threads.Add(e.ThreadId); }
	public override void Visit(ThreadEndEvent e) { threads.Remove(e.ThreadId); }
	public override void Visit(CounterDescriptionsEvent e) { counters.UnionWith(e.Descriptions.Select(each => each.Index)); }
	public override void Visit(CounterSamplesEvent e) { Expect(e.Samples.All(each => counters.Contains(each.Index)), "counter-described"); }
	public override void Visit(SampleHitEvent e) { Use(e, e.ManagedBacktrace); }
	public override void Visit(ThrowEvent e) { Use(e, e.Backtrace); }
	public override void Visit(MonitorEvent e) { Use(e, e.Backtrace); }
	public override void Visit(ExceptionClauseEvent e) { Use(e, new[] { e.MethodPointer }); }
	public override void Visit(EnterEvent e) { Use(e, new[] { e.MethodPointer }); CallsOf(e).Push(e.MethodPointer); }
	public override void Visit(LeaveEvent e) { Leave(e, e.MethodPointer); }
	public override void Visit(ExceptionalLeaveEvent e) { Leave(e, e.MethodPointer); }
	public override void Visit(HeapBeginEvent e) { heapshotThread = e.Buffer.ThreadId; heap.Clear(); references.Clear(); }
	public override void Visit(HeapRootsEvent e) { Expect(heapshotThread == 0 || heapshotThread == e.Buffer.ThreadId, "heapshot-on-one-thread"); }

	public override void Visit(AllocationEvent e)
	{
		Use(e, e.Backtrace);
		Count("frames", e.Backtrace.Count);
		Expect(vtables.Contains(e.VTablePointer), "vtable-defined");
		objects.Add(e.ObjectPointer);
		allocated.Add(e.ObjectPointer);
	}

	// What moves was put there by an allocation or a move. Within one pause, Mono reports moves in any order.
	public override void Visit(GCMoveEvent e)
	{
		Expect(isWorldStopped, "moves-between-syncs");
		moved.AddRange(e.OldObjectPointers);
		objects.UnionWith(e.NewObjectPointers);
	}

	public override void Visit(HeapObjectEvent e)
	{
		Expect(heapshotThread == e.Buffer.ThreadId, "heapshot-on-one-thread");
		Expect(vtables.Contains(e.VTablePointer), "vtable-defined");
		Expect(heap.Add(e.ObjectPointer) == (e.ObjectSize > 0), "object-once");
		references.AddRange(e.References.Select(each => each.ObjectPointer));
	}

	public override void Visit(HeapEndEvent e)
	{
		Expect(heapshotThread == e.Buffer.ThreadId, "heapshot-on-one-thread");
		Expect(references.All(heap.Contains), "references-within-heapshot");
		heapshotThread = 0;
	}

	static void Main(string[] arguments)
	{
		var visitor = new CheckOrder();
		using (var file = File.OpenRead(arguments[0]))
			new LogProcessor(new LogStream(file), visitor, null).Process();
		visitor.Expect(visitor.threads.Count == 0, "threads-end");
		foreach (var count in visitor.counts)
			Console.WriteLine($"{count.Key} {count.Value}");
	}
}
