// Touches fresh pages from two methods, three times as many from one as from the other.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

static unsafe class Faults
{
	const int Page = 4096, ReadWrite = 3, PrivateAnonymous = 0x22;

	[DllImport("libc")]
	static extern byte* mmap(IntPtr address, long size, int protection, int flags, int file, long offset);

	[DllImport("libc")]
	static extern int munmap(byte* address, long size);

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void TouchThree(byte* pages)
	{
		for (int i = 0; i < 30; i++)
			pages[i * Page] = 1;
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void TouchOne(byte* pages)
	{
		for (int i = 30; i < 40; i++)
			pages[i * Page] = 1;
	}

	static void Main()
	{
		// A period that adapts can keep step with this loop for a while, which only a long run evens out.
		for (int round = 0; round < 30000; round++) {
			byte* pages = mmap(IntPtr.Zero, 40 * Page, ReadWrite, PrivateAnonymous, -1, 0);
			TouchThree(pages);
			TouchOne(pages);
			munmap(pages, 40 * Page);
		}
	}
}
