#!/usr/bin/env bash
# shapes.sh NAME: ordinary programs, whose output, files and exit code must not depend on being watched.
# Those named gpu_ wait for a kernel of $MS milliseconds on the way, and end if that process is killed.
# shellcheck disable=SC2016 # the quoted scripts are for other shells
spin=$STAGE/native/spin

# This shell's signals, children and descriptors. It starts no process, since that changes all three.
state() {
  local line children
  while read -r line; do [[ $line != Sig[BIC]* ]] || echo "$line"; done </proc/$$/status
  read -ra children </proc/$$/task/$$/children
  echo "${#children[@]} children"
  (cd /proc/$$/fd && echo ?) >descriptors
}

shape_pipeline() {
  seq 20000 | sort -r | uniq | awk '{ sum += $1 } END { print sum }' | tee sum
  yes | head -2
  echo "${PIPESTATUS[*]}"
  state
}

shape_ignored_sigpipe() {
  trap '' PIPE
  yes | head -1
  echo "${PIPESTATUS[*]}"
}

shape_traps() {
  trap 'echo USR1' USR1
  trap 'echo leaving >last-words' EXIT
  kill -USR1 $$
  state
  kill -TERM $$
}

shape_dash() {
  exec dash -c 'for i in 1 2 3; do (echo $i >part$i; exit $i) & done; wait $!; echo $?; wait; cat part*; no-such-command'
}

shape_closed_streams() {
  cat <&-
  echo lost >&-
  ls no-such-file 2>&-
}

shape_limits() {
  ulimit -a
  ulimit -n 16 -v 200000 -s 512
  umask 027
  ls /proc/self/fd >listed
}

shape_empty_environment() { exec env -i /bin/sh -c 'env | grep -v ^PWD'; }

shape_archives() {
  mkdir tree && seq 1000 >tree/numbers && ln -s numbers tree/link
  tar --mtime=@0 --sort=name -cf - tree | gzip -n >tree.tgz
  find tree -type f -print0 | xargs -0 -P2 sha256sum
}

shape_make() {
  echo 'int main(void) { return 4; }' >four.c
  printf 'all: four\n\t./four\n' >Makefile
  make -j2
}

shape_perl() {
  exec perl -e '$| = 1; $SIG{CHLD} = sub { $ended++ }; exit 5 unless fork; wait; print $? >> 8, " $ended\n"; print `echo inner`; die "bye"'
}

shape_timeout() { timeout 0.1 sleep 10; }

shape_crash() { exec sh -c 'kill -SEGV $$'; }

shape_static() { exec "$STAGE/builds/static" echo next; }

shape_musl() { exec "$STAGE/builds/musl"; }

shape_leak_report() { "$STAGE/builds/leaking" 2>&1 | grep -o 'SUMMARY.*'; }

shape_jdk_versions() { for jdk in "$JDK_8" "$JDK_17" "$JDK_25"; do "$jdk/bin/java" -version; done; }

shape_jdk_compiler() {
  echo 'class Hello { public static void main(String[] w) { System.out.println("hello"); System.exit(6); } }' >Hello.java
  "$JDK_17/bin/javac" -J-XX:TieredStopAtLevel=1 Hello.java && "$JDK_17/bin/javap" Hello.class
  "$JDK_25/bin/jar" --create --date=2020-01-01T00:00:00Z --file=hello.jar --main-class=Hello Hello.class
  exec "$JDK_25/bin/java" -jar hello.jar
}

shape_jdk_introspection() {
  cat >Self.java <<'JAVA'
class Self {
  public static void main(String[] words) throws Exception {
    System.out.println(java.lang.management.ManagementFactory.getRuntimeMXBean().getInputArguments());
    System.out.println(new java.util.TreeSet<>(System.getProperties().keySet()));
    System.out.println(ClassLoader.getSystemResource("io/stallwatch/Premain.class"));
    System.out.println(new java.util.TreeSet<>(ModuleLayer.boot().modules().stream().map(Module::getName).toList()));
    Thread.getAllStackTraces().keySet().stream().map(Thread::getName).sorted().forEach(System.out::println);
    java.nio.file.Files.lines(java.nio.file.Path.of("/proc/self/status")).filter(l -> l.matches("Sig[IC].*")).forEach(System.out::println);
  }
}
JAVA
  exec "$JDK_25/bin/java" -XX:TieredStopAtLevel=1 -Xcheck:jni Self.java
}

shape_jdk_security_manager() { exec "$JDK_17/bin/java" -Djava.security.manager -version; }

shape_jdk_module() { exec "$JDK_25/bin/java" --illegal-native-access=deny -m jdk.jartool/sun.tools.jar.Main --version; }

shape_jdk_wrong_flag() { exec "$JDK_17/bin/java" -XX:+NoSuchFlag; }

shape_gpu_steps() {
  echo before >log
  "$spin" "$MS" >>log && state
}

shape_gpu_background() {
  "$spin" "$MS" >first &
  "$spin" 1 | tr '[:lower:]' '[:upper:]'
  wait $! && state
}

shape_gpu_substitution() { exec dash -c 'said=$("$0" "$MS") && echo "[$said]" && exit 9' "$spin"; }

shape_gpu_own_options() { STALLWATCH_GRACE=1s exec nohup nice "$spin" "$MS" </dev/null; }

shape_gpu_waits_for_children() { exec "$STAGE/native/children_and_signals" waits "$MS"; }

shape_gpu_counts_sigchld() { exec "$STAGE/native/children_and_signals" counts "$MS"; }

shape_gpu_takes_signals_in_turn() { exec "$STAGE/native/children_and_signals" sigwait "$MS"; }

shape_gpu_uses_a_shell() { exec "$STAGE/native/children_and_signals" shell "$MS"; }

# The simulated driver frees no handle, and TSan cannot start under wide address randomisation.
shape_gpu_address_sanitizer() { ASAN_OPTIONS=detect_leaks=0 exec "$STAGE/builds/address" "$MS"; }

shape_gpu_thread_sanitizer() { exec setarch -R "$STAGE/builds/thread" "$MS"; }

shape_gpu_undefined_sanitizer() { exec "$STAGE/builds/undefined" "$MS"; }

shape_gpu_jdk_job() {
  exec "$JDK_25/bin/java" --enable-native-access=ALL-UNNAMED -XX:TieredStopAtLevel=1 -cp "$STAGE/jobs/*" \
    io.stallwatch.jobs.Main Bindings.runWithJcudaDriver "$MS"
}

shape_gpu_mpi() {
  exec mpirun --allow-run-as-root --oversubscribe --mca btl self,vader --mca pml ob1 --mca oob_tcp_if_include lo \
    --mca mpi_yield_when_idle 1 -n 2 "$STAGE/builds/mpi-sum" "$MS"
}

"shape_$1"
