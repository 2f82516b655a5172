/* Classifies the job's program from its command line and its terminal. Any thread; not signal-safe. */
#include "process/command_line.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "record/record.h"
#include "util/files.h"

struct python_command {
  const char *program; /* the script or module; NULL with -c and in the REPL */
  bool starts_repl;    /* provided that stdin is a terminal */
  bool forces_repl;
};

static const char *get_next_argument(const char *argument) { return argument + strlen(argument) + 1; }

static struct python_command parse_python_command(struct sw_string_buffer *command_line) {
  struct python_command python = {0};
  if (strncmp(program_invocation_short_name, "python", 6) && strncmp(program_invocation_short_name, "pypy", 4))
    return python;
  sw_read_file(command_line, "/proc/self/cmdline");
  const char *end = command_line->bytes + command_line->length, *argument = get_next_argument(command_line->bytes);
  for (; argument < end && argument[0] == '-' && argument[1]; argument = get_next_argument(argument)) {
    size_t flag_length =
        argument[1] == '-' ? strlen(argument) : strcspn(argument, "cmWX"); /* these four options take a value */
    char option = argument[flag_length];
    python.forces_repl |= argument[1] != '-' && memchr(argument, 'i', flag_length);
    const char *value = !option                     ? NULL
                        : argument[flag_length + 1] ? argument + flag_length + 1
                                                    : (argument = get_next_argument(argument));
    if (option == 'm' && value < end) python.program = value;
    if (option == 'm' || option == 'c') return python;
  }
  python.starts_repl = argument >= end || !strcmp(argument, "-");
  if (!python.starts_repl) python.program = sw_get_base_name(argument);
  return python;
}

void sw_get_program_name(char *name, size_t size) {
  struct sw_string_buffer command_line;
  if (!*name) sw_copy_string(name, size, parse_python_command(&command_line).program ?: program_invocation_short_name);
}

static bool starts_with_any(const char *name, const char *const *prefixes, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!strncasecmp(name, prefixes[i], strlen(prefixes[i]))) return true;
  return false;
}

bool sw_program_is_interactive(void) {
  static const char *const notebook_kernels[] = {"ipykernel", "colab_kernel", "spyder_kernels", "pydevconsole",
                                                 "jdk.jshell.execution."};
  static const char *const shells[] = {"ipython", "bpython", "ptpython", "pdb", "ipdb"};
  struct sw_string_buffer command_line;
  struct python_command python = parse_python_command(&command_line);
  const char *name = sw_record->settings.program,
             *jupyter_parent_pid = getenv("JPY_PARENT_PID"); /* set for each Jupyter kernel */
  return (jupyter_parent_pid && atoi(jupyter_parent_pid) == getppid()) || python.forces_repl ||
         starts_with_any(name, notebook_kernels, ARRAY_LENGTH(notebook_kernels)) ||
         (isatty(STDIN_FILENO) && (python.starts_repl || starts_with_any(name, shells, ARRAY_LENGTH(shells))));
}

bool sw_is_line_editor_active(void) {
  struct sw_string_buffer text;
  struct stat input;
  struct termios mode;
  sw_read_file(&text, "/proc/self/task/%d/stat", getpid());
  bool in_foreground = sw_parse_stat_field(text.bytes, SW_STAT_PROCESS_GROUP) ==
                       sw_parse_stat_field(text.bytes, SW_STAT_FOREGROUND_GROUP);
  if (!in_foreground || stat("/proc/self/fd/0", &input) || !S_ISCHR(input.st_mode)) return false;
  int terminal = open("/proc/self/fd/0", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  bool is_noncanonical = terminal >= 0 && !tcgetattr(terminal, &mode) && !(mode.c_lflag & ICANON);
  if (terminal >= 0) close(terminal);
  return is_noncanonical;
}
