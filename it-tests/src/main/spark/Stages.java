import io.stallwatch.jobs.Main;
import java.util.List;
import java.util.concurrent.Semaphore;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/**
 * Stages IDLE_SECONDS: runs a Spark stage that uses the GPU and leaks its permit, sleeps for
 * IDLE_SECONDS, and runs a second stage that blocks on the permit.
 */
public final class Stages {
  private static final Semaphore GPU_PERMIT = new Semaphore(1);

  private Stages() {}

  private static void runTask(int partition) throws Exception {
    GPU_PERMIT.acquire();
    try {
      Main.main(new String[] {"IdleJobs.runOneKernel"});
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }

  public static void main(String[] arguments) throws InterruptedException {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("stages"))) {
      spark.parallelize(List.of(1), 1).foreach(Stages::runTask);
      Thread.sleep(1000L * Integer.parseInt(arguments[0]));
      System.out.println("resumed");
      Thread.sleep(1000);
      spark.parallelize(List.of(2), 1).foreach(Stages::runTask);
    }
  }
}
