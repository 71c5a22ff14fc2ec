import io.confluent.parallelconsumer.PCRetriableException;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.concurrent.locks.LockSupport;

/** The work and the file of tests/support/bench/tally.h. */
final class Tally {
    private static final VarHandle LONGS =
            MethodHandles.byteBufferViewVarHandle(long[].class, ByteOrder.nativeOrder());
    private static final int HANDLED = 0, SUM_OF_IDS = 8, WORK_MS = 16, HANG_EVERY = 24;
    private static final int LATENCIES = 32, BUCKETS = 2048, SIZE = LATENCIES + 8 * BUCKETS;
    private static final int ID_TROUBLED = 0;

    private final ByteBuffer memory;
    private final boolean isDown;

    /** One that nobody reads, for warming up. */
    Tally() {
        memory = ByteBuffer.allocateDirect(SIZE + 16).alignedSlice(8);
        isDown = false;
    }

    Tally(Path path) throws IOException {
        try (var file = FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
            memory = file.map(FileChannel.MapMode.READ_WRITE, 0, SIZE);
        }
        isDown = Boolean.getBoolean("down");
    }

    long handled() {
        return get(HANDLED);
    }

    void record(byte[] value) {
        int end = endOfNumber(value, 6);
        long id = number(value, 6, end);
        if (isDown && id == ID_TROUBLED) {
            throw new PCRetriableException("down");
        }
        boolean stamped = value[end + 2] == 'a';
        while (stamped && get(HANG_EVERY) > 0 && id % get(HANG_EVERY) == 0) {
            Thread.interrupted();
            LockSupport.park();
        }
        if (get(WORK_MS) > 0) {
            long until = System.nanoTime() + get(WORK_MS) * 1_000_000;
            for (long left; (left = until - System.nanoTime()) > 0; ) {
                LockSupport.parkNanos(left);
            }
        }
        if (stamped) {
            long at = number(value, end + 6, endOfNumber(value, end + 6));
            int bucket = (int) (100 * Math.log(System.nanoTime() / 1000 - at + 1));
            add(LATENCIES + 8 * Math.min(bucket, BUCKETS - 1), 1);
        }
        add(SUM_OF_IDS, id);
        add(HANDLED, 1);
    }

    private long get(int at) {
        return (long) LONGS.getVolatile(memory, at);
    }

    private long add(int at, long amount) {
        return (long) LONGS.getAndAdd(memory, at, amount);
    }

    private static int endOfNumber(byte[] text, int at) {
        while (text[at] >= '0' && text[at] <= '9') {
            at++;
        }
        return at;
    }

    private static long number(byte[] text, int start, int end) {
        long number = 0;
        for (int at = start; at < end; at++) {
            number = 10 * number + text[at] - '0';
        }
        return number;
    }
}
