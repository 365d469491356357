package rest

import "github.com/go-chi/chi/v5"

// Routes is the router, for tests to walk.
func Routes() chi.Routes { return api{}.routes() }
