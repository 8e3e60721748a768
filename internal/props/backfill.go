package props

// BackfillPrefix starts the keys under which unfinished backfills keep their state. Other keys under
// nilas.backfill stay free for settings, which an older release must not take for runs.
const BackfillPrefix = "nilas.backfill.state."
