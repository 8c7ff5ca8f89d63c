(* OCaml 5 runs this on a small stack in the heap, which it moves as the recursion deepens.
   It calls [leaf] once for each of the 100,000 levels. *)
let[@inline never] leaf level = (level land 7) + Sys.opaque_identity 1

let rec descend level =
  if level = 0 then 0
  else
    let here = leaf level in
    here + descend (level - 1)

let () = Printf.printf "%d\n" (descend 100_000)
