// Reads a log to its end with Mono's own library, in time order, and counts the hits whose stack has a method.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using Mono.Profiler.Log;

class ReadLog : LogEventVisitor
{
	readonly Dictionary<long, string> names = new Dictionary<long, string>();
	string wanted;
	int hits, matches, undefined;

	public override void Visit(JitEvent definition) { names[definition.MethodPointer] = definition.Name; }

	public override void Visit(SampleHitEvent hit)
	{
		hits++;
		if (!hit.ManagedBacktrace.All(names.ContainsKey))
			undefined++;
		else if (hit.ManagedBacktrace.Any(method => names[method].Contains(wanted)))
			matches++;
	}

	static void Main(string[] arguments)
	{
		var visitor = new ReadLog { wanted = arguments[1] };
		using (var file = File.OpenRead(arguments[0])) {
			new LogProcessor(new LogStream(file), null, visitor).Process();
			Console.WriteLine($"hits {visitor.hits}\nmatches {visitor.matches}\nundefined {visitor.undefined}\nunread {file.Length - file.Position}");
		}
	}
}
