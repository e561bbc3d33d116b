// Allocates small objects a few calls deep, and keeps the latest alive. The argument multiplies the work.
class Allocations
{
	class Cell { public Cell other; }

	static readonly Cell[] kept = new Cell[300000];

	static Cell Make(int i) { return new Cell { other = kept[i / 2 % kept.Length] == null ? null : new Cell() }; }
	static void Keep(int i) { kept[i % kept.Length] = Make(i); }

	static void Main(string[] arguments)
	{
		for (int i = 0, end = 1000000 * (arguments.Length > 0 ? int.Parse(arguments[0]) : 1); i < end; i++) {
			Keep(i);
			if (i % 100000 == 0)
				System.GC.Collect();
		}
	}
}
