// Calls, allocation and a hash table, as in work.py.
import java.util.HashMap;

public class Work {
	static int fibonacci(int n) {
		return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
	}

	static void work(HashMap<String, Integer> table) {
		for (int i = 0; i < 180000; i++) table.put("key" + i % 5000, fibonacci(8 + i % 3));
	}

	public static void main(String[] arguments) throws java.io.IOException {
		HashMap<String, Integer> table = new HashMap<>();
		while (System.in.read() == '\n') {
			work(table);
			System.out.println("done");
		}
	}
}
