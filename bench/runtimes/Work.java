// Calls, allocation and a hash table, as in the other three.
import java.util.HashMap;

public class Work {
	static int fibonacci(int n) {
		return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
	}

	public static void main(String[] arguments) {
		HashMap<String, Integer> table = new HashMap<>();
		for (int i = 0; i < 6000000; i++) table.put("key" + i % 5000, fibonacci(8 + i % 3));
	}
}
