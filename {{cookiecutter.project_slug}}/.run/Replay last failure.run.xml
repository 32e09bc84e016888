<component name="ProjectRunConfigurationManager">
  <configuration default="false" name="Replay last failure" type="CompoundRunConfigurationType">
    <toRun name="Debug Server" type="PyRemoteDebugConfigurationType" />
    <toRun name="Launcher for replay" type="PythonConfigurationType" />
    <method v="2" />
  </configuration>
</component>
