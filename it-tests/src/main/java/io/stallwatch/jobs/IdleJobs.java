package io.stallwatch.jobs;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;

/** Healthy jobs that run a kernel and then make no GPU call until they are terminated. */
final class IdleJobs {
  private IdleJobs() {}

  static Gpu runOneKernel() {
    Gpu gpu = new Gpu();
    Hangs.runKernel(gpu);
    System.out.println("ready");
    return gpu;
  }

  static void idleWithThreadPool() throws Exception {
    Gpu gpu = runOneKernel();
    ExecutorService pool = Executors.newFixedThreadPool(2);
    pool.submit(() -> Hangs.runKernel(gpu)).get();
    Threads.sleepForever();
  }

  static void waitForConnection() throws IOException {
    runOneKernel();
    try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      server.accept().close();
    }
  }

  /**
   * The main thread initializes the GPU, and an application worker thread runs a kernel for each
   * request.
   */
  static void runHttpServer() throws IOException, InterruptedException {
    Gpu gpu = runOneKernel();
    BlockingQueue<String> requests = new LinkedBlockingQueue<>();
    Threads.startDaemon(
        "model",
        () -> {
          do {
            Hangs.runKernel(gpu);
          } while (!requests.take().isEmpty());
        });
    HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0).start();
    new CountDownLatch(1).await();
  }

  static void computeOnCpu() {
    runOneKernel();
    double sum = 0;
    for (long i = 1; sum >= 0; i++) {
      sum += Math.sqrt((double) i);
    }
  }
}
