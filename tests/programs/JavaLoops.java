// Loops with known shares, in methods that are to be inlined into `round`. It prints "ready", and runs until it is killed.
public class JavaLoops {
    static volatile long sink, briefSteps = 2;

    // With this condition it is no counted loop, so every JVM polls in it.
    static long inSpin(long value, long steps) {
        for (; steps != 0; steps -= 1 + (steps >> 62))
            value = step(step(value));
        return value;
    }

    static long inLight(long value) {
        return inSpin(value, 1600);
    }

    static long inHeavy(long value) {
        return inSpin(value, 3200);
    }

    static long inBrief(long steps) {
        long count = 0;
        do
            count++;
        while ((steps >>= 1) != 0);
        return count;
    }

    static long step(long value) {
        return value * 6364136223846793005L + (value >> 7);
    }

    static long eightSteps(long value) {
        return step(step(step(step(step(step(step(step(value))))))));
    }

    // Its own loop is as long as inHeavy's, and may have no polls but those of inBrief.
    static long round(long value) {
        value = inHeavy(inLight(value));
        for (int i = 0; i < 200; i++)
            value = eightSteps(eightSteps(eightSteps(eightSteps(value)))) + inBrief(briefSteps);
        return value;
    }

    public static void main(String[] words) {
        for (int i = 0;; i++) {
            sink = round(sink);
            if (i == 12000)
                System.out.println("ready");
        }
    }
}
