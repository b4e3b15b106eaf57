# Read when cpack runs, so that `-D CPACK_DEBIAN_PACKAGE_RELEASE=N` reaches the dependencies too.
foreach(role AGENT COORDINATOR)
  set(CPACK_DEBIAN_${role}_PACKAGE_DEPENDS
    "fallow (= ${CPACK_PACKAGE_VERSION}-${CPACK_DEBIAN_PACKAGE_RELEASE}), systemd (>= 252), init-system-helpers, passwd")
endforeach()
