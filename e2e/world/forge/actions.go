package forge

import (
	"archive/zip"
	"bytes"
	"fmt"
	"strings"
	"time"
)

// FailFile makes the job of a commit that has it fail, with the file's text as its log. If that is Flaky, a rerun passes.
const FailFile, Flaky = "ci-fails", "flaky"

// Every repository has one workflow of one job of one step.
const (
	workflowID   = 7
	workflowName = "CI"
	workflowPath = ".github/workflows/ci.yml"
	jobName      = "test"
	stepName     = "Run tests"
)

type workflowRun struct {
	identity
	Event, URL  string
	Workflow    struct{ Name string }
	branch, oid string
	attempt     int
	job         *checkRun
}

type checkRun struct {
	identity
	Name, Status, Conclusion, DetailsURL string
	StartedAt, CompletedAt               time.Time
	CheckSuite                           struct{ WorkflowRun *workflowRun }
	said                                 string
}

func (r *repository) addRun(branch, oid, event string) {
	run := &workflowRun{Event: event, branch: branch, oid: oid}
	run.identity = r.forge.register("WFR", run, r)
	run.URL, run.Workflow.Name = fmt.Sprintf("%s/actions/runs/%d", r.URL, run.DatabaseID), workflowName
	run.start()
	r.runs = append(r.runs, run)
}

// start makes an attempt, whose job has a new ID and is over at once.
func (run *workflowRun) start() {
	run.attempt++
	job := &checkRun{Name: jobName, Status: "COMPLETED", Conclusion: "SUCCESS", StartedAt: now(), CompletedAt: now(), said: "all tests passed"}
	if cause, err := run.repo.read(run.oid, FailFile); err == nil && (run.attempt == 1 || strings.TrimSpace(string(cause)) != Flaky) {
		job.Conclusion, job.said = "FAILURE", strings.TrimSpace(string(cause))
	}
	job.identity = run.repo.forge.register("CR", job, run.repo)
	job.DetailsURL, job.CheckSuite.WorkflowRun = fmt.Sprintf("%s/job/%d", run.URL, job.DatabaseID), run
	run.job = job
}

func (job *checkRun) log() []byte {
	return fmt.Appendf(nil, "%s %s at %s (%s)\n", job.CreatedAt.Format(time.RFC3339), job.said, job.CheckSuite.WorkflowRun.oid, job.repo.Description)
}

func (run *workflowRun) logArchive() ([]byte, error) {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	for _, name := range []string{"0_" + jobName + ".txt", jobName + "/1_" + stepName + ".txt"} {
		file, err := archive.Create(name)
		if err == nil {
			_, err = file.Write(run.job.log())
		}
		if err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return b.Bytes(), err
}
