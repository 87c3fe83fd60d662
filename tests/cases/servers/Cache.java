// Cache PORT: a service with a thread for each connection, a pool without work, and a timer.
// Between the requests "fill" and "rest", every "get" also replaces an entry of a cache with many
// small objects, which the collector then has to copy. "collect" empties the heap.
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

public class Cache {
  record Link(Link next, long value) {}

  static final Link[] entries = new Link[4096];
  static volatile boolean filling;

  static void replaceEntry() {
    Link list = null;
    for (int i = 0; i < 6000; ++i) list = new Link(list, i);
    entries[ThreadLocalRandom.current().nextInt(entries.length)] = list;
  }

  static void serve(Socket connection) {
    byte[] request = new byte[64];
    try (connection) {
      for (int size; (size = connection.getInputStream().read(request)) > 0;) {
        switch (new String(request, 0, size)) {
          case "fill" -> filling = true;
          case "rest" -> filling = false;
          case "collect" -> {
            java.util.Arrays.fill(entries, null);
            System.gc();
          }
          default -> {
            if (filling) replaceEntry();
          }
        }
        connection.getOutputStream().write('k');
      }
    } catch (IOException e) {
      // The client has gone.
    }
  }

  public static void main(String[] arguments) throws IOException {
    ((ThreadPoolExecutor) Executors.newFixedThreadPool(16)).prestartAllCoreThreads();
    Executors.newScheduledThreadPool(1).scheduleAtFixedRate(() -> {}, 0, 100, TimeUnit.MILLISECONDS);
    int port = Integer.parseInt(arguments[0]);
    ServerSocket listener = new ServerSocket(port, 16, InetAddress.getLoopbackAddress());
    while (true) {
      Socket connection = listener.accept();
      new Thread(() -> serve(connection), "handler").start();
    }
  }
}
