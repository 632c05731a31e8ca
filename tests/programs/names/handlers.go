// One name is the start of another, and a method has a pointer for its receiver.
package main

type API struct{ queries int }

var admins, users int

//go:noinline
func (api *API) query() { api.queries++ }

//go:noinline
func (api *API) queryRange() { api.queries += 2 }

//go:noinline
func handleAdmin() { admins++ }

//go:noinline
func handle() { users++ }

func main() {
	var api API
	handleAdmin()
	handle()
	api.queryRange()
	api.query()
}
