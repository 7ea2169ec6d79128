package wire

// The variables that the agent sets for a task's command.
const (
	EnvTaskIndex     = "TENURE_TASK_INDEX"
	EnvAttempt       = "TENURE_ATTEMPT"
	EnvCheckpointDir = "TENURE_CHECKPOINT_DIR"
	EnvOutputDir     = "TENURE_OUTPUT_DIR"
	EnvRequest       = "TENURE_CHECKPOINT_REQUEST"
	EnvPID           = "TENURE_PID" // for a save command: the program's process
)

// EnvLocalInstance marks the processes of one instance of the local provider, which ends them by it.
const EnvLocalInstance = "TENURE_LOCAL_INSTANCE"

// HoldSuffix, after the request file's path, names a file that exists from a
// request until the agent has copied the folders.
const HoldSuffix = ".hold"
