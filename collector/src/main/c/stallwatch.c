/*
 * bin/stallwatch: finds a Java runtime and starts the jar. Single-threaded; not signal-safe.
 *
 * For "run", it obtains the environment variables from a child JVM, and then executes the command itself. A shell or a
 * JVM in its place would alter the command's variables, signals, limits or descriptors; and the command must start
 * even where no JVM can.
 */
#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE_ERROR = 2, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

static void *check_allocation(void *memory) {
  if (!memory) fputs("stallwatch: out of memory\n", stderr), exit(EXIT_CANNOT_EXECUTE);
  return memory;
}

static char *concatenate_strings(const char *first, const char *second) {
  char *result;
  return check_allocation(asprintf(&result, "%s%s", first, second) < 0 ? NULL : result);
}

/* Returns the installation directory: the parent of this program's directory. */
static char *find_install_directory(const char *program_path) {
  char *install_directory = realpath("/proc/self/exe", NULL);
  if (!install_directory && !(install_directory = realpath(program_path, NULL))) return "";
  for (int level = 0; level < 2 && strrchr(install_directory, '/'); level++) *strrchr(install_directory, '/') = 0;
  return install_directory;
}

/* Prefers the bundled runtime, because JAVA_HOME belongs to the job and may be too old. */
static char *find_java(const char *install_directory) {
  char *bundled_java = concatenate_strings(install_directory, "/lib/runtime/bin/java"),
       *java_home = getenv("JAVA_HOME");
  return !access(bundled_java, X_OK) ? bundled_java
         : java_home && *java_home   ? concatenate_strings(java_home, "/bin/java")
                                     : "java";
}

/*
 * Unsets the variables that apply only to the job. LD_PRELOAD is saved under another name, so that Java can extend it.
 */
static void unset_job_variables(void) {
  if (getenv("LD_PRELOAD")) setenv("_STALLWATCH_JOBS_LD_PRELOAD", getenv("LD_PRELOAD"), 1);
  const char *names[] = {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "LD_PRELOAD", NULL};
  for (const char **name = names; *name; name++) unsetenv(*name);
}

/* In a locale other than UTF-8, a JVM decodes non-ASCII file names in its arguments incorrectly. */
static void select_utf8_locale(void) {
  const char *locales[] = {"", "C.UTF-8", "en_US.UTF-8", NULL};
  for (const char **locale = locales; *locale; locale++) {
    if (!setlocale(LC_ALL, *locale) || strcmp(nl_langinfo(CODESET), "UTF-8")) continue;
    if (**locale) setenv("LC_ALL", *locale, 1);
    return;
  }
}

/* Changes to /tmp if the working directory has been deleted, because a JVM cannot start in it. */
static void ensure_working_directory(void) {
  if (!getcwd(NULL, 0) && errno == ENOENT && chdir("/tmp")) perror("stallwatch: /tmp");
}

/* Executes the JVM with the space-separated `flags`. Returns only if the exec fails. */
static void exec_java(const char *install_directory, const char *flags, int argument_count, char **arguments) {
  char *all_flags = concatenate_strings(SMALL_JVM " ", flags);
  char **command = check_allocation(calloc(strlen(all_flags) + (size_t)argument_count + 4, sizeof *command)),
       **next = command;
  *next++ = find_java(install_directory);
  for (char *flag = strtok(all_flags, " "); flag; flag = strtok(NULL, " ")) *next++ = flag;
  *next++ = "-jar";
  *next++ = concatenate_strings(install_directory, "/lib/stallwatch.jar");
  memcpy(next, arguments, (size_t)argument_count * sizeof *arguments);
  unset_job_variables();
  select_utf8_locale();
  ensure_working_directory();
  execvp(command[0], command);
  fprintf(stderr, "stallwatch: cannot start %s (%s); set JAVA_HOME to Java 17 or later\n", command[0], strerror(errno));
}

/* The JVM's combined stdout and stderr. Messages come first; LaunchEnvironment.java defines the data after the first
 * NUL. */
struct jvm_output {
  char *bytes;
  size_t size;
  int status;
};

static void exec_environment_builder(const char *install_directory, pid_t launcher_pid, int output, int argument_count,
                                     char **arguments) {
  char flags[200];
  struct stat run_stderr = {0}; /* stays zero if stderr is closed */
  fstat(STDERR_FILENO, &run_stderr);
  snprintf(flags, sizeof flags,
           "-Xmx64m -XX:+SuppressFatalErrorMessage -Dstallwatch.launcher=%d -Dstallwatch.stderr=%llu:%llu",
           launcher_pid, (unsigned long long)run_stderr.st_dev, (unsigned long long)run_stderr.st_ino);
  output = fcntl(output, F_DUPFD_CLOEXEC, 3); /* a standard stream may have been closed */
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  setenv("MALLOC_ARENA_MAX", "1", 1); /* each arena reserves 64 MB of the ulimit -v address space */
  exec_java(install_directory, flags, argument_count, arguments);
  _exit(EXIT_NOT_FOUND);
}

static struct jvm_output capture_jvm_output(const char *install_directory, int argument_count, char **arguments) {
  struct jvm_output jvm_output = {.status = -1};
  FILE *output_stream = check_allocation(open_memstream(&jvm_output.bytes, &jvm_output.size));
  struct sigaction previous_action;
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL},
            &previous_action); /* with SIG_IGN, no exit status is available */
  int pipe_descriptors[2];
  pid_t launcher_pid = getpid(), child = pipe2(pipe_descriptors, O_CLOEXEC) ? -1 : fork();
  if (!child) exec_environment_builder(install_directory, launcher_pid, pipe_descriptors[1], argument_count, arguments);
  if (child < 0) {
    fputs(strerror(errno), output_stream);
  } else {
    char chunk[4096];
    close(pipe_descriptors[1]);
    for (ssize_t size; (size = read(pipe_descriptors[0], chunk, sizeof chunk)) > 0;)
      fwrite(chunk, 1, (size_t)size, output_stream);
    close(pipe_descriptors[0]);
    waitpid(child, &jvm_output.status, 0);
  }
  signal(SIGCHLD, SIG_IGN); /* discards the child's SIGCHLD, which would stay pending if blocked */
  sigaction(SIGCHLD, &previous_action, NULL);
  fclose(output_stream);
  return jvm_output;
}

static int exec_command(char **command) {
  execvp(command[0], command);
  int error = errno;
  fprintf(stderr, "stallwatch: %s: %s\n", command[0], error == ENOENT ? "command not found" : strerror(error));
  return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

/*
 * Finds the command in `arguments` without a JVM. Only Java knows which flags take a value, so "--timeout 5s COMMAND"
 * without "--" returns NULL.
 */
static char **find_command_without_jvm(char **arguments) {
  bool is_unambiguous = true;
  for (; *arguments && strcmp(*arguments, "--"); arguments++) {
    if (**arguments != '-' && is_unambiguous) return arguments;
    is_unambiguous = **arguments != '-' || strchr(*arguments, '=');
    if (**arguments != '-' && arguments[1] && *arguments[1] != '-') return NULL;
  }
  return *arguments && arguments[1] ? arguments + 1 : NULL;
}

static int run_unmonitored(char *reason, char **arguments) {
  char **command = find_command_without_jvm(arguments + 1);
  for (char *end = reason; (end = strchr(end, '\n'));) *end = end[1] ? ' ' : 0;
  if (!strncmp(reason, "stallwatch: ", 12)) reason += 12;
  fprintf(stderr, "stallwatch: not monitoring this job: cannot start a JVM on this node%s%.300s\n", *reason ? ": " : "",
          reason);
  if (!command) fputs("stallwatch: put -- before the command, so that it can run unmonitored\n", stderr);
  return command ? exec_command(command) : EXIT_CANNOT_EXECUTE;
}

static int run_command(const char *install_directory, int argument_count, char **arguments) {
  struct jvm_output jvm_output = capture_jvm_output(install_directory, argument_count, arguments);
  char *launch_data = jvm_output.bytes + strlen(jvm_output.bytes) + 1, *end = jvm_output.bytes + jvm_output.size;
  if (jvm_output.status > 0 && WIFEXITED(jvm_output.status) && WEXITSTATUS(jvm_output.status) == EXIT_USAGE_ERROR)
    return fputs(jvm_output.bytes, stderr), EXIT_USAGE_ERROR;
  if (jvm_output.status) return run_unmonitored(jvm_output.bytes, arguments);
  if (launch_data >= end) return fputs(jvm_output.bytes, stdout), 0; /* the output of --help or --version */
  fputs(jvm_output.bytes, stderr);
  char **command = arguments + argument_count - atoi(launch_data);
  while ((launch_data += strlen(launch_data) + 1) < end) putenv(launch_data);
  return exec_command(command);
}

int main(int argument_count, char **arguments) {
  char *install_directory = find_install_directory(arguments[0]);
  if (argument_count > 1 && !strcmp(arguments[1], "run"))
    return run_command(install_directory, argument_count - 1, arguments + 1);
  exec_java(install_directory, "", argument_count - 1, arguments + 1);
  return EXIT_NOT_FOUND;
}
