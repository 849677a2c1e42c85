// Command servescope is an operations console for LLM serving fleets.
package main

import "servescope/cmd/internal/program"

func main() { program.Main(newCommand(defaultSettings())) }
