# The status page is inside the binary.
$(BUILD)/obj/runtime/admin/web.o: $(addprefix runtime/admin/page/,index.html page.css page.js)
