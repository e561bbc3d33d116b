// Overloads SECONDS, roughly: three methods of one name, which take 1, 2 and 3 parts of the time, mostly in native code.
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.Runtime.CompilerServices;

class Overloads
{
	[MethodImpl(MethodImplOptions.NoInlining)]
	static int Spin(int milliseconds)
	{
		for (int left = milliseconds * 30000; left > 0; left--)
			Stopwatch.GetTimestamp();
		return 0;
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static int WorkOnTheArguments(int number) { return Spin(10) + 1; }
	[MethodImpl(MethodImplOptions.NoInlining)]
	static int WorkOnTheArguments(List<string> texts, long[][] table) { return Spin(20) + 1; }
	[MethodImpl(MethodImplOptions.NoInlining)]
	static int WorkOnTheArguments(List<string> texts, long[][] table, bool flag) { return Spin(30) + 1; }

	static void Main(string[] words)
	{
		for (double left = double.Parse(words[0], CultureInfo.InvariantCulture); left > 0; left -= 0.06) {
			WorkOnTheArguments(1);
			WorkOnTheArguments(null, null);
			WorkOnTheArguments(null, null, true);
		}
	}
}
