// What workers.py does. The servers use channels, and the clients use the older sockets.
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

public class Workers {
  private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
  private static final ScheduledExecutorService timer = Executors.newScheduledThreadPool(1);
  private static final StringBuilder order = new StringBuilder();
  private static int total = 0;

  private static synchronized void add(int worker, int answer) {
    total += answer;
    order.append(worker);
  }

  private static Void serve(SocketChannel connection) throws Exception {
    try (connection) {
      var question = ByteBuffer.allocate(1);
      while (connection.read(question.clear()) == 1) {
        connection.write(ByteBuffer.wrap(new byte[] {(byte) (2 * question.get(0))}));
      }
    }
    return null;
  }

  private static Void work(int worker, int port) throws Exception {
    try (var connection = new Socket(LOOPBACK, port)) {
      for (int turn = 0; turn < 5; turn++) {
        timer.schedule(() -> {}, 2, TimeUnit.MILLISECONDS).get();
        connection.getOutputStream().write(10 * worker + turn);
        add(worker, connection.getInputStream().read());
      }
    }
    return null;
  }

  public static void main(String[] arguments) throws Exception {
    var listener = ServerSocketChannel.open().bind(new InetSocketAddress(LOOPBACK, 0));
    int port = listener.socket().getLocalPort();
    var threads = Executors.newCachedThreadPool();
    var tasks = new ArrayList<Future<Void>>();
    for (int worker : new int[] {0, 1, 2}) {
      tasks.add(threads.submit(() -> work(worker, port)));
      var connection = listener.accept();
      tasks.add(threads.submit(() -> serve(connection)));
    }
    for (var task : tasks) task.get();
    threads.shutdown();
    timer.shutdown();
    System.out.println("total " + total);

    try (var unanswered = new Socket(LOOPBACK, port)) {
      unanswered.setSoTimeout(20);
      unanswered.getInputStream().read();
    } catch (SocketTimeoutException expected) {
      System.out.println("timed out");
    }
    System.out.println("order " + order);
  }
}
