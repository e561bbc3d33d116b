// Busy code in which it is known what may call what. It prints "ready", and runs until it is killed.
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

public class JavaCalls {
    static final LongUnaryOperator[] STEPS = {new Add(), new Copy(), new Shift()};
    static volatile long sink;

    static class Add implements LongUnaryOperator {
        public long applyAsLong(long value) {
            return value + 7;
        }
    }

    static class Copy implements LongUnaryOperator {
        final long[] from = new long[40], to = new long[40];

        public long applyAsLong(long value) {
            System.arraycopy(from, 0, to, 0, (int) (value & 31));
            return value;
        }
    }

    static class Shift implements LongUnaryOperator {
        public long applyAsLong(long value) {
            return value ^ value >> 3;
        }
    }

    // The calls are so brief that many samples meet a prologue, an epilogue or a stub.
    static long third(long value) {
        for (LongUnaryOperator step : STEPS)
            value = step.applyAsLong(value);
        return value;
    }

    static long second(long value) {
        return third(value) + third(value + 1);
    }

    static long first(long value) {
        return second(value) + 1;
    }

    static void brief() {
        for (long i = 0;; i++) {
            sink = first(i);
            if (i == 300000)
                System.out.println("ready");
        }
    }

    public static class Kind0_0000 implements LongUnaryOperator {
        public long applyAsLong(long value) {
            for (int i = 0; i < 100; i++)
                value = value * 31 + (value >> 7);
            return value;
        }
    }

    static class Loader extends ClassLoader {
        LongUnaryOperator copyOfKind(int kind, int round) throws IOException, ReflectiveOperationException {
            InputStream file = JavaCalls.class.getResourceAsStream("JavaCalls$Kind0_0000.class");
            byte[] bytes = new byte[file.available()];
            new DataInputStream(file).readFully(bytes);
            file.close();
            bytes = new String(bytes, StandardCharsets.ISO_8859_1).replace("Kind0_0000", "Kind" + kind + "_" + (1000 + round % 9000)).getBytes(StandardCharsets.ISO_8859_1);
            return (LongUnaryOperator) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static void use(LongUnaryOperator step) {
        for (long end = System.nanoTime() + 40000000; System.nanoTime() < end;)
            sink = step.applyAsLong(sink);
    }

    static void use1(LongUnaryOperator step) {
        use(step);
    }

    static void use2(LongUnaryOperator step) {
        use(step);
    }

    static void use3(LongUnaryOperator step) {
        use(step);
    }

    // Each class is unloaded, and the next, which has the same size, takes its place in memory.
    static void replaced() throws IOException, ReflectiveOperationException {
        for (int round = 0;; round++) {
            use1(new Loader().copyOfKind(1, round));
            System.gc();
            use2(new Loader().copyOfKind(2, round));
            System.gc();
            use3(new Loader().copyOfKind(3, round));
            System.gc();
            if (round == 0)
                System.out.println("ready");
        }
    }

    public static void main(String[] words) throws IOException, ReflectiveOperationException {
        if (words[0].equals("brief"))
            brief();
        else
            replaced();
    }
}
