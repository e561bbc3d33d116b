// Overloads SECONDS, roughly: three methods of one name, which take 1, 2 and 3 parts of the time.
public class Overloads {
    static long sink;

    static void spin(long milliseconds) {
        for (long left = milliseconds * 30000; left > 0; left--) sink += System.nanoTime();
    }

    static void workOnTheArguments(int number) { spin(10); }
    static void workOnTheArguments(String text, long[][] table) { spin(20); }
    static void workOnTheArguments(java.util.Map.Entry<String, String> entry, StringBuilder text, boolean flag) { spin(30); }

    public static void main(String[] words) {
        for (double left = Double.parseDouble(words[0]); left > 0; left -= 0.06) {
            workOnTheArguments(1);
            workOnTheArguments("", null);
            workOnTheArguments(null, null, true);
        }
    }
}
