// Spends its time in outer > middle > leaf, which the JIT inlines into one another.
public class HotPath {
	static volatile long sink;

	static long leaf(long seed) {
		for (int i = 0; i < 2000; i++) seed = seed * 6364136223846793005L + (seed >> 7); // the hot line
		return seed;
	}

	static long middle(long seed) {
		return leaf(seed) + 1;
	}

	static void waitAWhile() throws InterruptedException {
		Thread.sleep(300);
	}

	static void outer(double seconds) throws InterruptedException {
		for (long end = System.nanoTime() + (long) (seconds * 1e9); System.nanoTime() < end;) sink = middle(sink);
		waitAWhile();
	}

	public static void main(String[] arguments) throws InterruptedException {
		outer(Double.parseDouble(arguments[0]));
		System.out.println("options " + System.getenv("JAVA_TOOL_OPTIONS") + " " + System.getProperty("own"));
	}
}
