// Calls, allocation and a hash table, as in work.py.
using System.Collections.Generic;

static class Work
{
	static int Fibonacci(int n) { return n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2); }

	static void Main()
	{
		var table = new Dictionary<string, int>();
		while (System.Console.ReadLine() != null) {
			for (int i = 0; i < 80000; i++)
				table["key" + i % 5000] = Fibonacci(8 + i % 3);
			System.Console.WriteLine("done");
		}
	}
}
