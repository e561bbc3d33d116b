// Calls, allocation and a hash table, as in the other three.
using System.Collections.Generic;

static class Work
{
	static int Fibonacci(int n) { return n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2); }

	static void Main()
	{
		var table = new Dictionary<string, int>();
		for (int i = 0; i < 4000000; i++)
			table["key" + i % 5000] = Fibonacci(8 + i % 3);
	}
}
