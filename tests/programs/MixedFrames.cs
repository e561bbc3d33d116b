// The kinds of frame that Mono makes, each for the same time.
using System;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

public class Plugin : MarshalByRefObject
{
	public void First() { MixedFrames.Repeat(MixedFrames.Spin); GC.KeepAlive(this); }
	public void Second() { MixedFrames.Repeat(MixedFrames.Spin); GC.KeepAlive(this); }
}

static class MixedFrames
{
	const MethodImplOptions Kept = MethodImplOptions.NoInlining;
	static int zero = 0, noise;
	static int[] nothing = null;

	[System.Runtime.InteropServices.DllImport("libc")] static extern int clock_gettime(int clock, long[] time);

	static double CpuSeconds()
	{
		var time = new long[2];
		clock_gettime(3, time);
		return time[0] + time[1] * 1e-9;
	}

	// For 0.2 s of CPU time, leaving out the hypervisor's stalls as burn does in work.h.
	[MethodImpl(Kept)]
	public static void Repeat(Action action)
	{
		for (double left = 0.2, quickest = 1, last = CpuSeconds(); left > 0;) {
			for (int i = 0; i < 5; i++)
				action();
			double now = CpuSeconds();
			quickest = Math.Min(quickest, now - last);
			left -= Math.Min(now - last, 2 * quickest + 0.005);
			last = now;
		}
	}

	[MethodImpl(Kept)] public static void Spin() { for (int i = 0; i < 5000; i++) noise += i; }
	[MethodImpl(Kept)] static int Tiny(int x) { return x + 1; }
	[MethodImpl(Kept)] static void TinyCalls() { for (int i = 0; i < 2000; i++) noise = Tiny(noise); }
	[MethodImpl(Kept)] static void InCorlib() { for (int i = 0; i < 50; i++) noise += i.ToString("N2").Length; }
	[MethodImpl(Kept)] static void Throw() { throw new InvalidOperationException(); }
	[MethodImpl(Kept)] static void Dereference() { noise += nothing.Length; }
	[MethodImpl(Kept)] static void Divide() { noise /= zero; }
	[MethodImpl(Kept)] static void Thrown() { try { try { Throw(); } finally { Spin(); } } catch (Exception) when (Tiny(1) > 0) { } }
	[MethodImpl(Kept)] static void NullReference() { try { Dereference(); } catch (NullReferenceException) { } }
	[MethodImpl(Kept)] static void DivisionByZero() { try { Divide(); } catch (DivideByZeroException) { } }

	[MethodImpl(Kept)]
	static unsafe void WithStackalloc()
	{
		byte* bytes = stackalloc byte[100 + (noise & 255)];
		Spin();
		noise += bytes[0];
	}

	unsafe struct Large { public fixed byte Bytes[9000]; }
	unsafe struct Huge { public fixed byte Bytes[200000]; }
	// It takes far longer than its caller does to clear its frame.
	[MethodImpl(Kept)] static unsafe void Use(byte* bytes) { for (int i = 0; i < 64; i++) Spin(); }
	[MethodImpl(Kept)] static unsafe void LargeFrame() { Large large; Use(large.Bytes); noise++; }
	[MethodImpl(Kept)] static unsafe void HugeFrame() { Huge huge; Use(huge.Bytes); noise++; }
	[MethodImpl(Kept)] static void OnPool() { Repeat(Spin); noise++; }

	static void InDomain(Action<Plugin> action)
	{
		var domain = AppDomain.CreateDomain("plugin");
		action((Plugin)domain.CreateInstanceAndUnwrap(typeof(Plugin).Assembly.FullName, "Plugin"));
		AppDomain.Unload(domain);
	}

	static void Main()
	{
		foreach (var action in new Action[] { TinyCalls, InCorlib, Thrown, NullReference, DivisionByZero, WithStackalloc, LargeFrame, HugeFrame })
			Repeat(action);
		var done = new ManualResetEvent(false);
		Task.Run(() => { OnPool(); done.Set(); });
		done.WaitOne();
		InDomain(plugin => plugin.First());
		InDomain(plugin => plugin.Second());
		Console.WriteLine("ok");
	}
}
