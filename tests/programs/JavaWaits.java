// Waits whose cause is known by construction. It prints "ready" once they are in place, and runs until it is killed,
// or for as many seconds as its second argument says.
import java.lang.management.ManagementFactory;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

public class JavaWaits {
    static class Ledger {}

    static class Mailbox {}

    static volatile long sink;
    static volatile Object kept;

    static Thread start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void repeat(String name, Runnable work) {
        start(name, () -> {
            for (;;)
                work.run();
        });
    }

    static void nap(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    static void await(Thread thread, Thread.State state) {
        while (thread.getState() != state)
            nap(1);
    }

    static void waitOn(Object monitor) {
        synchronized (monitor) {
            try {
                monitor.wait();
            } catch (InterruptedException error) {
                throw new IllegalStateException(error);
            }
        }
    }

    static void enter(Object monitor) {
        synchronized (monitor) {
            sink++;
        }
    }

    static long spin(int rounds) {
        long value = sink;
        for (int i = 0; i < rounds; i++)
            value = value * 31 + (value >> 7);
        return value;
    }

    static void audit(Ledger ledger) {
        synchronized (ledger) {
            for (long end = System.nanoTime() + 250000000; System.nanoTime() < end;)
                sink = spin(20000);
        }
    }

    static void standBy() {
        sink = spin(100000);
    }

    // The clerks pause for less long than the auditor holds the monitor, so they do little but wait for it.
    static void contended() {
        ExecutorService pool = Executors.newFixedThreadPool(8);
        for (int i = 0; i < 8; i++)
            pool.execute(() -> sink++);
        Ledger ledger = new Ledger();
        repeat("the auditor of the ledger", () -> {
            audit(ledger);
            nap(1);
        });
        for (int i = 0; i < 3; i++)
            repeat("clerk-" + i, () -> {
                enter(ledger);
                nap(3);
            });
        repeat("bystander", JavaWaits::standBy);
    }

    static void hold(Object monitor, Runnable inside) {
        synchronized (monitor) {
            inside.run();
        }
    }

    static void holdForever(String name, Object monitor) {
        await(start(name, () -> hold(monitor, () -> nap(1000000))), Thread.State.TIMED_WAITING);
    }

    // Each holder takes its lock before anyone contends for it.
    static void held() {
        Object[] monitors = {new Ledger(), new Ledger(), JavaWaits.class};
        for (int i = 0; i < monitors.length; i++) {
            Object monitor = monitors[i];
            holdForever("holder-" + i, monitor);
            await(start("waiter-" + i, () -> enter(monitor)), Thread.State.BLOCKED);
        }
        ReentrantLock lock = new ReentrantLock();
        Thread holder = start("h\u00f6lder-\u4e09", () -> {
            lock.lock();
            nap(1000000);
        });
        await(holder, Thread.State.TIMED_WAITING);
        await(start("waiter-3", lock::lock), Thread.State.WAITING);
        await(start("reader", () -> waitOn(new Mailbox())), Thread.State.WAITING);
        await(start("joiner", () -> {
            try {
                holder.join();
            } catch (InterruptedException error) {
                throw new IllegalStateException(error);
            }
        }), Thread.State.WAITING);
    }

    // The reader sleeps on from its wait for the notice into its wait for the monitor.
    static void notified() {
        Mailbox mailbox = new Mailbox();
        Thread reader = start("reader", () -> {
            for (;;)
                waitOn(mailbox);
        });
        repeat("writer", () -> {
            await(reader, Thread.State.WAITING);
            nap(100);
            hold(mailbox, () -> {
                mailbox.notify();
                nap(100);
            });
        });
    }

    static void transfer(Object from, Object to, CountDownLatch both) {
        synchronized (from) {
            both.countDown();
            while (both.getCount() > 0)
                nap(1);
            enter(to);
        }
    }

    static void deadlock() {
        // That gets the methods compiled, with the inner one inlined.
        for (int i = 0; i < 30000; i++)
            transfer(new Ledger(), new Ledger(), new CountDownLatch(0));
        Object first = new Ledger(), second = new Mailbox();
        CountDownLatch both = new CountDownLatch(2);
        Thread forth = start("forth", () -> transfer(first, second, both));
        Thread back = start("back", () -> transfer(second, first, both));
        await(forth, Thread.State.BLOCKED);
        await(back, Thread.State.BLOCKED);
    }

    // Each pair of threads takes turns at a young monitor, which the collections move. A waiter keeps it from
    // ever being idle.
    static void collecting() {
        for (int i = 0; i < 4; i += 2) {
            Ledger ledger = new Ledger();
            start("keeper", () -> waitOn(ledger));
            for (int j = 0; j < 2; j++)
                repeat("pair-" + i / 2, () -> {
                    hold(ledger, () -> nap(10));
                    nap(1);
                });
        }
        Object[] chain = null;
        for (int i = 0; i < 300000; i++)
            chain = new Object[] {chain};
        kept = chain;
        repeat("collector", () -> {
            nap(20);
            System.gc();
        });
        repeat("bystander", JavaWaits::standBy);
    }

    static void dive(int depth) {
        if (depth == 0)
            nap(1000000);
        dive(depth - 1);
    }

    // Listing the deep stacks takes a safepoint that is no collection.
    static void dumping() {
        for (int i = 0; i < 20; i++)
            await(start("diver", () -> dive(500)), Thread.State.TIMED_WAITING);
        repeat("dumper", () -> ManagementFactory.getThreadMXBean().dumpAllThreads(false, false));
        repeat("bystander", JavaWaits::standBy);
    }

    public static void main(String[] words) throws ReflectiveOperationException {
        JavaWaits.class.getDeclaredMethod(words[0]).invoke(null);
        System.out.println("ready");
        nap(words.length > 1 ? (long) (Double.parseDouble(words[1]) * 1000) : 1000000);
        Runtime.getRuntime().halt(0);
    }
}
