-- For Lmod: module use STALLWATCH/modulefiles; module load stallwatch
local home = myFileName():match("^(.*)/modulefiles/")

whatis("Detects and reports hangs and fatal errors of GPU jobs")
help([[
stallwatch run -- COMMAND...          monitors any command
java -javaagent:$STALLWATCH_AGENT ... monitors a JVM of Java 17 or later
]])

prepend_path("PATH", pathJoin(home, "bin"))
setenv("STALLWATCH_HOME", home)
setenv("STALLWATCH_AGENT", pathJoin(home, "lib/stallwatch-agent.jar"))
