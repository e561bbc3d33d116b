// JavaTransitions SECONDS [virtual]: each step calls only the next, through a method handle, a lock and arguments on
// the stack. The last returns, throws, allocates or calls native code.
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

public class JavaTransitions {
    static final int ENDINGS = 4;
    static final Object LOCK = new Object();
    static MethodHandle handle;
    static volatile long sink;

    static class Quick extends RuntimeException {
        public Throwable fillInStackTrace() {
            return this;
        }
    }

    static long step5(long value, int ending) {
        if (ending == 0)
            throw new Quick();
        return ending == 1 ? new long[300][3].length : ending == 2 ? Runtime.getRuntime().freeMemory() : value * 3;
    }

    static long step4(long value, int ending, int a, int b, int c, int d, int e, int f) {
        synchronized (LOCK) {
            return step5(value + a + b + c + d + e + f, ending) + 1;
        }
    }

    static long step3(long value, int ending) {
        return step4(value, ending, 1, 2, 3, 4, 5, 6) + 1;
    }

    static long step2(long value, int ending) throws Throwable {
        return (long) handle.invokeExact(value, ending) + 1;
    }

    static long step1(long value, int ending) {
        try {
            return step2(value, ending) + 1;
        } catch (Throwable thrown) {
            return 0;
        }
    }

    static void step0(double seconds) {
        for (int ending = 0; ending < ENDINGS; ending++)
            for (long end = System.nanoTime() + (long) (seconds * 1e9 / ENDINGS); System.nanoTime() < end; Thread.yield())
                for (int i = 0; i < 2000; i++)
                    sink += step1(i, ending);
    }

    public static void main(String[] words) throws Exception {
        handle = MethodHandles.lookup().findStatic(JavaTransitions.class, "step3", MethodType.methodType(long.class, long.class, int.class));
        Runnable work = () -> step0(Double.parseDouble(words[0]));
        if (words.length > 1)
            ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work)).join();
        else
            work.run();
    }
}
