package sfapi

// QueryJob returns the Bulk query job with this id, for [Client.RefreshJob].
func QueryJob(id string) Job { return Job{ID: id, kind: "query"} }
