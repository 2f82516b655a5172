package io.stallwatch.analysis.frames;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.evidence.Frame;
import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class FrameRulesTest {
  @Test
  void registersEveryRuleClassOnce()
      throws IOException, URISyntaxException, ClassNotFoundException {
    Path directory =
        Path.of(LibraryRules.class.getResource("LibraryRules.class").toURI()).getParent();
    List<Class<?>> ruleClasses = new ArrayList<>();
    try (DirectoryStream<Path> classFiles = Files.newDirectoryStream(directory, "*.class")) {
      for (Path classFile : classFiles) {
        String simpleName = classFile.getFileName().toString().replace(".class", "");
        Class<?> type = Class.forName(LibraryRules.class.getPackageName() + "." + simpleName);
        if (type.getSuperclass() == LibraryRules.class) {
          ruleClasses.add(type);
        }
      }
    }

    assertThat(FrameRules.LIBRARIES)
        .<Class<?>>extracting(Object::getClass)
        .as("FrameRules.LIBRARIES must list every subclass of LibraryRules")
        .containsExactlyInAnyOrderElementsOf(ruleClasses);
  }

  @ParameterizedTest
  @CsvSource({
    "_Z31ncclDevKernel_AllGather_RING_LL24ncclDevKernelArgsStorageILm4096EE, AllGather",
    "_Z22ncclDevKernel_SendRecv24ncclDevKernelArgsStorageILm4096EE, SendRecv",
    "ncclKernel_AllReduce_RING_LL_Sum_float, AllReduce",
    "ncclDevKernel_AllReduce, AllReduce",
    "pack_for_nccl,",
    "reduce_kernel,"
  })
  void findsOperationOfCollectiveKernel(String kernel, @Nullable String expectedOperation) {
    assertThat(NcclRules.findOperation(kernel)).isEqualTo(expectedOperation);
  }

  @ParameterizedTest
  @CsvSource({
    "opal_progress (libopen-pal.so.40);PMPI_Barrier (libmpi.so.40);main (a.c:9), MPI_Barrier",
    "PMPI_Wait (libmpi.so.12);MPI_Sendrecv (libmpi.so.12);main (a.c:9), MPI_Sendrecv",
    "libmpi.so.40.30.4+0x6931a;solver+0x1604, MPI",
    "mpi_allreduce_ (libmpi_mpifh.so.40);MAIN__ (a.f90:9), MPI_Allreduce",
    "recv (libc.so.6);ncclCommInitRankConfig (libnccl.so.2), ncclCommInitRankConfig",
    "barrier (torch/distributed/distributed_c10d.py:4888);main (a.py:9), torch.distributed.barrier",
    "write (libc.so.6);PMPI_Barrier (libmpi.so.40);PMPI_File_write (libmpi.so.40),",
    "read (libc.so.6);mpi_helper (mpi_main.c:4);main (MPI_Barrier.c:9),",
    "mpi_setup_ (solver.f90:4);MAIN__ (solver.f90:9),",
    "MPI_Setup (solver);main (solver),",
    "mpi_barrier_ (solver);mpi_setup_ (solver.f90:4), MPI_Barrier",
    "PMPI_Comm_rank (libmpi.so.40), MPI_Comm_rank",
    "libmpid.so+0x6931a;solver+0x1604,",
    "barrier (mine.py:3);MPI_Solver::step (a.cc:9),"
  })
  void findsOutermostPeerCall(String stack, @Nullable String expectedCall) {
    assertThat(FrameRules.findPeerCall(parseStack(stack))).isEqualTo(expectedCall);
  }

  @ParameterizedTest
  @CsvSource({
    "libcuda.so.580.65.06, true",
    "libcudart-9335f6a2.so.12, true",
    "libnvidia-ml.so.1, true",
    "libmpi.so.40, true",
    "libc-2.17.so, true",
    "libgomp-a34b3233.so.1, true",
    "libcublasLt.so.12, true",
    "ld-linux-x86-64.so.2, true",
    "python3.11, true",
    "libJCudaDriver-12.0.0-linux-x86_64.so, true",
    "libopen-pal.so.40, true",
    "libcustom.so, false",
    "libnvector.so, false",
    "libmpid.so, false",
    "libcuda_kernels.so, false",
    "libucode.so, false",
    "libdlib.so, false",
    "python_solver, false",
    "libc-utils.so, false"
  })
  void matchesWholeLibraryNames(String fileName, boolean isKnownLibrary) {
    Frame frame = Frame.createNative("run", "/opt/lib/" + fileName, 0, "", 0);

    assertThat(
            FrameRules.hasTrait(frame, FrameTrait.RUNTIME)
                || FrameRules.hasTrait(frame, FrameTrait.INFRASTRUCTURE))
        .isEqualTo(isKnownLibrary);
  }

  @ParameterizedTest
  @CsvSource({
    "io.netty.util.concurrent.SingleThreadEventExecutor.takeTask(A.java:1), pool",
    "shaded.io.netty.channel.nio.NioEventLoop.select(A.java:1), pool",
    "org.eclipse.jetty.util.thread.QueuedThreadPool$Runner.idleJobPoll(A.java:1), pool",
    "kotlinx.coroutines.scheduling.CoroutineScheduler$Worker.park(A.kt:1), pool",
    "org.apache.kafka.clients.consumer.KafkaConsumer.poll(A.java:1), request",
    "read_int (pyspark/serializers.py:1), pool",
    "_try_get_data (torch/utils/data/dataloader.py:1), input",
    "app.Dispatcher.takeTask(A.java:1),",
    "app.MyKafkaConsumer.poll(A.java:1),",
    "sem_wait (libc.so.6), permit",
    "sem_wait_for_input (solver.c:1),",
    "__pthread_cond_wait_common.cold (libc.so.6), signal"
  })
  void matchesWholeClassAndFunctionNames(String stack, @Nullable String expectedWait) {
    WaitKind wait = FrameRules.findWait(parseStack(stack));

    assertThat(wait == null ? null : wait.getId()).isEqualTo(expectedWait);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "a.B$C.run(B.java:7)",
        "a.B.run(Native Method)",
        "a.B.run(Unknown Source)",
        "a.B.two words(B.kt:7)",
        "ns::f(int, char const*) (a.cc:3)",
        "f.cold (libc.so.6)",
        "libc.so.6+0x85f16",
        "<module> (dir/a.py:1)",
        "_load (<frozen importlib._bootstrap>:3)",
        "f (copy (1).py:3)",
        ""
      })
  void preservesTextThroughParseAndFormat(String text) {
    assertThat(Frame.parseFrame(text).formatFrame()).isEqualTo(text);
  }

  private static List<Frame> parseStack(String frames) {
    return Arrays.stream(frames.split(";", -1)).map(Frame::parseFrame).toList();
  }
}
