// The child of a fork works in a method of the precompiled class library.
using System;
using System.Runtime.InteropServices;

class Forks {
	[DllImport("libc")] static extern int fork();
	[DllImport("libc")] static extern int waitpid(int pid, IntPtr status, int options);
	[DllImport("libc")] static extern void _exit(int status);

	static int Search(string text, int rounds) {
		int sum = 0;
		for (int i = 0; i < rounds; i++)
			sum += text.LastIndexOf('y');
		return sum;
	}

	static void Main() {
		string text = new string('x', 10000);
		Search(text, 1);
		int child = fork();
		if (child == 0)
			_exit(Search(text, 60000) & 0);
		waitpid(child, IntPtr.Zero, 0);
	}
}
