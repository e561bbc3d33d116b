// Allocates 3000 MB in arrays and 960 MB in points, and keeps 50 MB.
public class Allocates {
	static final class Point {
		long x, y;
	}

	static volatile Object last;
	static final byte[][] kept = new byte[5][];

	static void arrays() {
		for (int i = 0; i < 3000; i++) last = new long[123];
	}

	static void points() {
		for (int i = 0; i < 30000; i++) last = new Point();
	}

	static void keep() {
		for (int i = 0; i < kept.length; i++) kept[i] = new byte[10000000];
	}

	public static void main(String[] arguments) throws InterruptedException {
		keep();
		for (int i = 0; i < 1000; i++) {
			arrays();
			points();
		}
		System.gc();
		Thread.sleep(200);
	}
}
