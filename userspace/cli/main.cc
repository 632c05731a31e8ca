#include "userspace/cli/command.h"

int main(int argc, char** argv) { return bg::RunCommandLine(argc, argv); }
