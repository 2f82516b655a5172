package io.stallwatch.jobs;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;

/**
 * Runs the job that the arguments name as CLASS.METHOD ARGUMENT..., and prints "done" if the job
 * returns.
 */
public final class Main {
  private Main() {}

  public static void main(String[] commandLine) throws Throwable {
    String[] classAndMethod = commandLine[0].split("\\.", 2);
    for (Method jobMethod :
        Class.forName(Main.class.getPackageName() + "." + classAndMethod[0]).getDeclaredMethods()) {
      if (jobMethod.getName().equals(classAndMethod[1])
          && jobMethod.getParameterCount() == commandLine.length - 1) {
        Object[] jobArguments = new Object[commandLine.length - 1];
        for (int i = 0; i < jobArguments.length; i++) {
          jobArguments[i] =
              jobMethod.getParameterTypes()[i] == String.class
                  ? commandLine[i + 1]
                  : (Object) Long.valueOf(commandLine[i + 1]);
        }
        try {
          jobMethod.invoke(null, jobArguments);
        } catch (InvocationTargetException e) {
          throw e.getCause() == null ? e : e.getCause();
        }
        System.out.println("done");
        return;
      }
    }
    throw new IllegalArgumentException("no such job: " + String.join(" ", commandLine));
  }
}
